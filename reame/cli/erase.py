"""`reame erase`: removes all that Reame has kept of prompts and answers, on every box."""

import asyncio
import contextlib
import secrets

from msgspec.structs import replace

from reame.config.settings import Config, home
from reame.errors import UserError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.erasure import erase_files, note_erasure
from reame.fleet.keys import ERASED_PATTERNS, ERASURE_KEY, WORKERS
from reame.fleet.presence import read_roster
from reame.protocol.heartbeats import Heartbeat
from reame_arca.database import DATABASE_FILE, DirectoryHeldError
from reame_arca.service import running_arca

# Long enough for a worker to finish a step, and for a dead one's heartbeat to expire.
_CONFIRMATION_WAIT_S = 15
_POLL_S = 0.1
_BATCH, _SCAN_TIMEOUT_S = 1000, 600


async def erase_everywhere(config: Config) -> str:
    local = replace(config, arca=replace(config.arca, remote=None))
    arcas = [config] if config.arca.remote else []
    arcas += [local] if (config.arca_directory / DATABASE_FILE).exists() else []
    if not arcas:
        raise UserError(
            f"{home()} holds no ARCA, so nothing was erased: set REAME_HOME to the home that "
            "Reame runs on, or name the fleet's ARCA with --arca"
        )
    order = secrets.token_hex(8).encode()
    workers = {w.id: w for each in arcas for w in await _erase_through(each, order)}.values()
    try:
        erase_files(config)
    except OSError as error:
        raise UserError(f"cannot erase {error.filename}: {error.strerror}") from None
    note_erasure(order.hex())
    if silent := [worker.id for worker in workers if worker.erased != order.hex()]:
        raise UserError(f"erased, but {', '.join(silent)} did not confirm it: see `reame status`")
    return (
        f"Erased the archive, the KV blocks, the stored answers, the sessions and the concierges: "
        f"in {home()}, in ARCA, and on {len(workers)} running worker(s). "
        "A stopped worker erases its own when it next starts."
    )


async def _erase_through(config: Config, order: bytes) -> list[Heartbeat]:
    """Empties one ARCA, and returns the workers that were told through it."""
    arca = ArcaLink.configured(config)
    async with contextlib.AsyncExitStack() as stack:
        if not config.arca.remote:
            with contextlib.suppress(DirectoryHeldError):
                await stack.enter_async_context(running_arca(config, None))
        await stack.enter_async_context(contextlib.aclosing(arca))
        await arca.check()
        try:
            await _roll_call(arca)
            # Before, so that no worker learns the old corpus again once it has obeyed; and after,
            # for what was on its way to ARCA meanwhile.
            await _delete_keys(arca)
            async with arca.use(background=True) as client:
                await client.set(ERASURE_KEY, order)
            workers = await _await_workers(arca, order.hex())
            await _delete_keys(arca)
            await _scrub(arca)
        except ArcaUnavailableError as error:
            raise UserError(
                f"cannot erase through ARCA at {arca.address} ({error}): check it, and try again"
            ) from None
    return workers


async def _scrub(arca: ArcaLink) -> None:
    async with arca.use(background=True, timeout_s=_SCAN_TIMEOUT_S) as client:
        if (await client.info("server")).get("server_name") == "arca":
            await client.execute_command("ARCA.SCRUB")  # type: ignore[no-untyped-call]


async def _delete_keys(arca: ArcaLink) -> None:
    for pattern in ERASED_PATTERNS:
        async with arca.use(background=True, timeout_s=_SCAN_TIMEOUT_S) as client:
            keys = [key async for key in client.scan_iter(pattern, count=_BATCH)]
        for start in range(0, len(keys), _BATCH):
            async with arca.use(background=True, timeout_s=_SCAN_TIMEOUT_S) as client:
                await client.unlink(*keys[start : start + _BATCH])


async def _await_workers(arca: ArcaLink, order: str) -> list[Heartbeat]:
    for _ in range(int(_CONFIRMATION_WAIT_S / _POLL_S)):
        workers = await _roll_call(arca)
        if all(worker.erased == order for worker in workers):
            break
        await asyncio.sleep(_POLL_S)
    return workers


async def _roll_call(arca: ArcaLink) -> list[Heartbeat]:
    async with arca.use(background=True) as client:
        return await read_roster(client, WORKERS, Heartbeat)
