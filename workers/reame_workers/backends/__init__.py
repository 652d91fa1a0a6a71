"""The engines that can run a model, behind one protocol."""
