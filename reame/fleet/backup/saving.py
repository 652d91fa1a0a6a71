"""Copies every item from ARCA into a backup, each as it was at one moment."""

import contextlib
from collections import Counter

from reame.errors import UserError
from reame.fleet.arca_link import ArcaLink
from reame.fleet.backup.commands import Commands
from reame.fleet.backup.file import BackupWriter, Item
from reame.fleet.backup.kinds import KINDS, Kind
from reame.fleet.backup.shapes import ChangedError

# Only deleting an item or cutting it back makes its copy start again.
_ATTEMPTS = 20


class _DeletedError(Exception):
    pass


async def save(link: ArcaLink, backup: BackupWriter) -> Counter[str]:
    """Counts the items by kind. Raises ArcaUnavailableError."""
    arca, counts = Commands(link), Counter[str]()
    for kind in KINDS:
        async for key in arca.scan(kind.key("*")):
            if name := kind.item_of(key):
                with contextlib.suppress(_DeletedError):
                    await _save_whole(arca, backup, kind, name)
                    counts[kind.name] += 1
    return counts


async def _save_whole(arca: Commands, backup: BackupWriter, kind: Kind, name: str) -> None:
    for _ in range(_ATTEMPTS):
        with contextlib.suppress(ChangedError):
            return await _attempt(arca, backup, kind, name)
    raise UserError(f"the {kind.name} {name} was rewritten each time that it was read: try again")


async def _attempt(arca: Commands, backup: BackupWriter, kind: Kind, name: str) -> None:
    # Indexes are read first, because a file is listed only once it has all its parts.
    found = {index.key: await index.find(arca, name) for index in kind.indexes}
    listed = {key: entry for key, entry in found.items() if entry is not None}
    with backup.item(Item(kind.name, name, listed)):
        for key, shape in kind.shapes_of(name).items():
            count = 0
            async for entries in shape.read(arca, key):
                backup.add_entries(key, entries)
                count += len(entries)
            if key == kind.key(name) and not count:
                raise _DeletedError
