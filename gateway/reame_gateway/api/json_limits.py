"""Bounds on the JSON that a request asks a grammar or a template to walk."""

import re

import msgspec

from reame.errors import bad_request

_MAX_SOURCE_BYTES = 256 << 10
_MAX_DEPTH = 64
_DRAFT = re.compile(
    r"(?:http://json-schema.org/draft-0[467]|https://json-schema.org/draft/20(?:19-09|20-12))"
    r"/schema#?"
)


def bounded_source(value: object, what: str, param: str) -> str:
    """A schema or a list as JSON, and a pattern as it is."""
    check_depth(value, what, param)
    if isinstance(value, dict) and not _DRAFT.fullmatch(str(value.get("$schema"))):
        # The grammar's compiler would look for an address that it does not know.
        value = {key: each for key, each in value.items() if key != "$schema"}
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
