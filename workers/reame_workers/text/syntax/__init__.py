"""Finds out how a model writes thoughts and calls, from what its template renders."""
