"""`reame erase`: removes the caches on every box, and users' data unless it is to be kept."""

import asyncio
import secrets
from collections.abc import Sequence
from pathlib import Path

from reame.cli.home_arca import reaching_arca
from reame.config.settings import ArcaConfig, Config, home
from reame.errors import UserError
from reame.fleet.arca_link import ArcaFullError, ArcaLink, ArcaUnavailableError
from reame.fleet.directories import directories_of
from reame.fleet.erasure import erase_files, note_erasure
from reame.fleet.keys import CACHE_PATTERNS, ERASED_PATTERNS, ERASURE_KEY, WORKERS
from reame.fleet.presence import read_roster
from reame.fleet.room import is_full, write_despite_limit
from reame.protocol.heartbeats import Heartbeat
from reame_arca.group_commit import FAULT_PAUSE_S

# Long enough for a worker to finish a step, and for a dead one's heartbeat to expire.
_CONFIRMATION_WAIT_S = 15
_POLL_S = 0.1
_BATCH, _SCAN_TIMEOUT_S = 1000, 600

_CACHES = "the archive, the KV blocks, and the stored answers and embeddings"
_USERS_DATA = "the sessions, stored responses, files, batches, tasks and concierges"


def loss_warning(config: Config) -> str:
    """Raises UserError if there is nothing to erase."""
    return (
        f"This deletes {_USERS_DATA} for good, in:\n"
        + _listed(config, _local_arcas(config))
        + "`reame erase --caches` keeps them."
    )


async def erase_everywhere(config: Config, *, only_caches: bool) -> str:
    """Returns a report that names every place that was erased."""
    local = _local_arcas(config)
    arcas = [config] if config.arca.remote else []
    arcas += [Config(arca=ArcaConfig(directory=str(each), max_size_mb=0)) for each in local]
    patterns = CACHE_PATTERNS if only_caches else ERASED_PATTERNS
    order = secrets.token_hex(8).encode()
    if local:  # They may be what has filled the disk, and ARCA needs some room even to delete.
        _erase_files(config)
    told = [worker for each in arcas for worker in await _erase_through(each, order, patterns)]
    workers = {worker.id: worker for worker in told}.values()
    _erase_files(config)
    note_erasure(order.hex())
    if silent := [worker.id for worker in workers if worker.erased != order.hex()]:
        raise UserError(f"erased, but {', '.join(silent)} did not confirm it: see `reame status`")
    directories = [*local, *directories_of("blocks", config), config.archive_directory]
    return (
        f"Erased {_CACHES} on {len(workers)} running worker(s), and in:\n"
        + _listed(config, directories)
        + f"{'Kept' if only_caches else 'Also erased'} {_USERS_DATA}.\n"
        + "A stopped worker erases its own caches when it next starts."
    )


def _local_arcas(config: Config) -> list[Path]:
    local = [each for each in directories_of("arca", config) if each.is_dir()]
    if not (local or config.arca.remote):
        raise UserError(
            f"{home()} holds no ARCA, so nothing was erased: set REAME_HOME to the home that "
            "Reame runs on, or name the fleet's ARCA with --arca"
        )
    return local


def _listed(config: Config, directories: Sequence[Path]) -> str:
    places = [f"ARCA at {ArcaLink.configured(config).address}"] if config.arca.remote else []
    places += [str(directory) for directory in directories if directory.exists()]
    return "".join(f"  {place}\n" for place in places)


def _erase_files(config: Config) -> None:
    try:
        erase_files(config)
    except OSError as error:
        raise UserError(f"cannot erase {error.filename}: {error.strerror}") from None


async def _erase_through(config: Config, order: bytes, patterns: Sequence[str]) -> list[Heartbeat]:
    """Empties one ARCA, and returns the workers that were told through it."""
    async with reaching_arca(config) as arca:
        try:
            if await is_full(arca):  # After its disk was full, ARCA refuses writes for a moment.
                await asyncio.sleep(FAULT_PAUSE_S)
            await _live_workers(arca)
            # Keys are deleted before the order, so that a worker which has obeyed it cannot learn
            # the old corpus again. They are deleted again after it, for writes that were under way.
            await _delete_keys(arca, patterns)
            await _give_order(arca, order)
            workers = await _await_workers(arca, order.hex())
            await _delete_keys(arca, patterns)
            await _scrub(arca)
        except ArcaFullError:
            raise UserError(
                f"ARCA at {arca.address} cannot write to its disk, which even deleting needs: "
                "free some space there, and try again"
            ) from None
        except ArcaUnavailableError as error:
            raise UserError(
                f"cannot erase through ARCA at {arca.address} ({error}): check it, and try again"
            ) from None
    return workers


async def _give_order(arca: ArcaLink, order: bytes) -> None:
    try:
        async with arca.use(background=True) as client:
            await client.set(ERASURE_KEY, order)
    except ArcaFullError:
        async with arca.use(background=True) as client:
            await write_despite_limit(client, "SET", ERASURE_KEY, order)


async def _scrub(arca: ArcaLink) -> None:
    async with arca.use(background=True, timeout_s=_SCAN_TIMEOUT_S) as client:
        if (await client.info("server")).get("server_name") == "arca":
            await client.execute_command("ARCA.SCRUB")  # type: ignore[no-untyped-call]


async def _delete_keys(arca: ArcaLink, patterns: Sequence[str]) -> None:
    for pattern in patterns:
        async with arca.use(background=True, timeout_s=_SCAN_TIMEOUT_S) as client:
            keys = [key async for key in client.scan_iter(pattern, count=_BATCH)]
        for start in range(0, len(keys), _BATCH):
            async with arca.use(background=True, timeout_s=_SCAN_TIMEOUT_S) as client:
                await client.unlink(*keys[start : start + _BATCH])


async def _await_workers(arca: ArcaLink, order: str) -> list[Heartbeat]:
    for _ in range(int(_CONFIRMATION_WAIT_S / _POLL_S)):
        workers = await _live_workers(arca)
        if all(worker.erased == order for worker in workers):
            break
        await asyncio.sleep(_POLL_S)
    return workers


async def _live_workers(arca: ArcaLink) -> list[Heartbeat]:
    async with arca.use(background=True) as client:
        return await read_roster(client, WORKERS, Heartbeat)
