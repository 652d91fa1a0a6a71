"""ARCA's commands: plain functions, each of which puts itself in the table when imported."""

from reame_arca.commands import (  # noqa: F401
    connection,
    corpus,
    hashes,
    keys,
    lists,
    server,
    sets,
    sorted_sets,
    streams,
    strings,
    transactions,
)
