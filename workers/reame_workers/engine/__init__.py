"""The decode loop: it chooses the tokens of each batch, and samples from the logits."""
