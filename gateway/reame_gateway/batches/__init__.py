"""Uploaded files and the batches that answer them, which any gateway can take up."""
