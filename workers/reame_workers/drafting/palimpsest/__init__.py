"""Palimpsest: the archive of past answers, from which new ones are drafted."""
