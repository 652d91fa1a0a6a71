"""Adds a backup's items to ARCA. Whatever ARCA already has stays as it is."""

import contextlib
import enum
import itertools
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator

from reame.errors import UserError
from reame.fleet.arca_link import ArcaFullError, ArcaLink, ArcaUnavailableError
from reame.fleet.backup.commands import Commands
from reame.fleet.backup.file import BackupReader, Item, Page
from reame.fleet.backup.indexes import ExpiryIndex
from reame.fleet.backup.kinds import KINDS, Kind
from reame.fleet.backup.shapes import Shape
from reame.fleet.keys import restoring_key

# So that a restore which is killed leaves nothing behind for good.
_UNFINISHED_TTL_S = 3600


class Outcome(enum.Enum):
    RESTORED = enum.auto()
    SAME = enum.auto()
    # ARCA has an item of that name with other contents, and keeps it.
    DIFFERENT = enum.auto()
    EXPIRED = enum.auto()


async def restore(link: ArcaLink, backup: BackupReader) -> AsyncIterator[tuple[Item, Outcome]]:
    """Raises ArcaUnavailableError. Each step can be repeated, so a second run finishes the job."""
    if backup.kinds - {kind.name for kind in KINDS}:
        raise UserError("this backup has a kind of data that this Reame lacks: upgrade Reame")
    arca = Commands(link)
    for kind in reversed(KINDS):
        for item, pages in backup.items(kind.name):
            yield item, await _restore_item(arca, kind, item, pages)


async def _restore_item(arca: Commands, kind: Kind, item: Item, pages: Iterator[Page]) -> Outcome:
    listed = [(index, item.listed[index.key]) for index in kind.indexes if index.key in item.listed]
    if any(isinstance(index, ExpiryIndex) and index.has_expired(entry) for index, entry in listed):
        return Outcome.EXPIRED
    shapes, outcomes = kind.shapes_of(item.name), []
    for key, its_pages in itertools.groupby(pages, lambda page: page.key):
        restore_key = _compare if await arca.run("EXISTS", key) else _create
        outcomes.append(await restore_key(arca, shapes[key], key, its_pages))
        if outcomes[0] is Outcome.DIFFERENT:
            return Outcome.DIFFERENT
    # Last, so that nothing is listed before it is whole.
    for index, entry in listed:
        if await index.find(arca, item.name) is None:
            await index.add(arca, item.name, entry)
    if Outcome.DIFFERENT in outcomes:
        return Outcome.DIFFERENT
    return Outcome.RESTORED if Outcome.RESTORED in outcomes else Outcome.SAME


async def _compare(arca: Commands, shape: Shape, key: str, pages: Iterable[Page]) -> Outcome:
    count = 0
    for page in pages:
        if not await shape.holds(arca, key, count, page.entries):
            return Outcome.DIFFERENT
        count += len(page.entries)
    return Outcome.SAME if await arca.run(shape.counter, key) == count else Outcome.DIFFERENT


async def _create(arca: Commands, shape: Shape, key: str, pages: Iterable[Page]) -> Outcome:
    """Writes under another name and then renames, so that no gateway sees a part of the value."""
    # The braces put both names in one slot of a Cluster.
    unfinished, count = restoring_key(f"{secrets.token_hex(8)}:{{{key}}}"), 0
    is_renamed = False
    try:
        for page in pages:
            *_, stored = await arca.run_together(
                shape.adding(unfinished, page.entries),
                ("EXPIRE", unfinished, _UNFINISHED_TTL_S),
                (shape.counter, unfinished),
            )
            count += len(page.entries)
            if stored != count:  # It has a TTL, so it is evicted when nothing else can be.
                raise ArcaFullError("it is full")
        if not await arca.run("PERSIST", unfinished):
            raise ArcaFullError("it is full")
        is_renamed = await arca.run("RENAMENX", unfinished, key)
    finally:
        if not is_renamed:
            with contextlib.suppress(ArcaUnavailableError):
                await arca.run("UNLINK", unfinished)
    return Outcome.RESTORED if is_renamed else Outcome.DIFFERENT
