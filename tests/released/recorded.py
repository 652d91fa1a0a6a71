"""The files that `record.py` made with Reame 0.1. Tests copy them, and never change them."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "0.1"


def recorded(name):
    return json.loads((FOLDER / name).read_text())


WIRE = recorded("wire.json")
EXCHANGES = {exchange["name"]: exchange for exchange in WIRE["exchanges"]}


def assert_keeps(found, released, ignored=()):
    """`found` has every field that `released` has, with the same value. It may have more."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in found
            if key not in ignored:
                assert_keeps(found[key], value, ignored)
    elif isinstance(released, list):
        for pair in zip(found, released, strict=True):
            assert_keeps(*pair, ignored)
    else:
        assert found == released
