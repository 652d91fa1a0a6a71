"""What the parts of a batch pass each other."""

from typing import Any, Literal, NamedTuple

Json = dict[str, Any]


class Call(NamedTuple):
    path: str
    body: Json


class Remark(NamedTuple):
    """Why a row has no answer, or what is amiss with the one that it has."""

    # Also the name of the column that it goes to.
    kind: Literal["error", "warning"]
    text: str
