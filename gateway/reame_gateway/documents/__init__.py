"""Answers from a folder of documents: reading it, finding passages, and showing them to a model."""
