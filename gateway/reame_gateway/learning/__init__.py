"""Learning from examples: features, models and calibration. Nothing here does any I/O."""
