"""Benchmarks of single parts: ARCA, the fleet, the gateway, the archive, and memory."""
