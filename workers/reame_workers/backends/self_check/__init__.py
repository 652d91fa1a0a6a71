"""A check of a few seconds: whether nucleo's kernels are right on this CPU, and how fast."""
