"""Reame's command line, and what its roles share.

Internal: Reame's public interfaces are its commands, settings, HTTP routes and Redis commands.
No Python name in this package is among them.
"""
