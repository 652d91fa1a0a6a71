"""Copies users' data from ARCA, or the Redis in its place, to a file and back."""
