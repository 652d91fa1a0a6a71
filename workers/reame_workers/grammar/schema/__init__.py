"""Compiles a JSON Schema to a grammar in llguidance's Lark.

llguidance has a compiler of its own, but that takes a schema whole or not at all, and allows
whatever the schema allows. This one loosens a single keyword where it must, and leaves out what
only traps a model: endless digits, endless labels, and keys that nobody declared.
"""
