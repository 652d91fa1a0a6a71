"""Bounds on the JSON that a request asks a grammar or a template to walk."""

import msgspec

from reame.errors import bad_request

_MAX_SOURCE_BYTES = 256 << 10
_MAX_DEPTH = 64


def bounded_source(value: object, what: str, param: str) -> str:
    """A schema or a list as JSON, and a pattern as it is."""
    check_depth(value, what, param)
    source = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
    if len(source) > _MAX_SOURCE_BYTES:
        raise bad_request(f"{what} is over {_MAX_SOURCE_BYTES >> 10} KB.", param)
    return source.decode()


def check_depth(value: object, what: str, param: str) -> None:
    level = [value]
    for _ in range(_MAX_DEPTH):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            return
    raise bad_request(f"{what} is nested more than {_MAX_DEPTH} levels deep.", param)
