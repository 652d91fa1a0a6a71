"""Reame's benchmarks. docs/benchmarks.md has their commands and results. Internal."""
