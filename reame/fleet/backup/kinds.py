"""The kinds of users' data. One session, task or file is an *item* of its kind."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from reame.fleet import keys
from reame.fleet.backup.indexes import DescribingIndex, ExpiryIndex, Index
from reame.fleet.backup.shapes import Log, Parts, Shape, ShortList, SmallHash, String

_NAME = re.compile(rb"[\w.-]+")


class Kind(NamedTuple):
    name: str
    plural: str
    # An item exists if this key does.
    key: Callable[[str], str]
    shape: Shape
    # The keys that belong to an item, and are deleted with it.
    companions: tuple[Callable[[str], str], ...] = ()
    indexes: tuple[Index, ...] = ()

    def shapes_of(self, item: str) -> Mapping[str, Shape]:
        """By key, the item's own first."""
        return {self.key(item): self.shape} | {key(item): ShortList() for key in self.companions}

    def item_of(self, key: bytes) -> str | None:
        """None for a key that only has the same prefix, as an index does."""
        name = key.removeprefix(self.key("").encode())
        if _NAME.fullmatch(name) and all(key.decode() != index.key for index in self.indexes):
            return name.decode()
        return None


def _task_rows(kind: str) -> Callable[[str], str]:
    return lambda name: keys.task_rows_key(f"{kind}:{name}")


# An item may refer to those of the kinds after it, as a batch does to its files. They are copied in
# this order and restored in the reverse, so that what is referred to is always there.
KINDS = (
    Kind(
        "batch",
        "batches",
        keys.batch_key,
        Log(),
        indexes=(Index(keys.batch_key("")), Index(keys.batch_key("open"))),
    ),
    Kind("file", "files", keys.file_key, Parts(), indexes=(DescribingIndex(keys.file_key("")),)),
    Kind(
        "response",
        "responses",
        keys.response_key,
        String(),
        indexes=(ExpiryIndex(keys.response_key("")),),
    ),
    Kind(
        "task",
        "tasks",
        keys.task_key,
        Log(),
        companions=(_task_rows("unsure"), _task_rows("spot-checks")),
        indexes=(Index(keys.task_key("")),),
    ),
    Kind(
        "concierge",
        "concierges",
        keys.concierge_key,
        SmallHash(),
        companions=(keys.unanswered_key,),
    ),
    Kind("session", "sessions", keys.session_key, Log()),
)
