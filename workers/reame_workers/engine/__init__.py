"""The decode loop: which tokens go into each batch, and what becomes of the logits."""
