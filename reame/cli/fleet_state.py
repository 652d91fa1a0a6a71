"""The fleet as ARCA and the workers themselves describe it. `reame status --json` prints this."""

import asyncio
import contextlib
from typing import Literal

import aiohttp
from msgspec import Struct

from reame.config.settings import Config
from reame.errors import UserError
from reame.fleet.arca_info import ArcaInfo, read_arca_info
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.disk_use import distinct, measure_directories
from reame.fleet.keys import GATEWAYS, WORKERS
from reame.fleet.presence import read_roster
from reame.fleet.room import FULL_ADVICE, is_full
from reame.fleet.worker_stats import fetch_stats
from reame.protocol.heartbeats import GatewayBeat, Heartbeat, Pace
from reame.protocol.stats import Directory, WorkerStats


class WorkerState(Struct):
    """Without the heartbeat's token, which is a secret."""

    id: str
    model: str
    url: str
    state: Literal["ready", "draining", "unreachable"]
    version: str | None
    pace: Pace
    stats: WorkerStats | None


class FleetState(Struct):
    ready: bool
    workers: list[WorkerState]
    gateways: list[GatewayBeat]
    arca: ArcaInfo
    directories: list[Directory]
    warnings: list[str]


async def read_fleet(config: Config) -> FleetState:
    arca = ArcaLink.configured(config)
    async with contextlib.aclosing(arca), aiohttp.ClientSession() as http:
        await arca.check()
        try:
            async with arca.use(background=True) as client:
                beats = await read_roster(client, WORKERS, Heartbeat)
                gateways = await read_roster(client, GATEWAYS, GatewayBeat)
                info = await read_arca_info(client)
        except ArcaUnavailableError:
            raise UserError(
                f"no ARCA answers at {arca.address}: start Reame, or give --arca"
            ) from None
        warnings = _ambiguous_names(beats)
        if await is_full(arca):
            warnings.append(f"ARCA is full, so nothing is stored. {FULL_ADVICE}")
        beats.sort(key=lambda beat: (beat.model.name, beat.started_at))
        workers = await asyncio.gather(*(_ask(http, beat) for beat in beats))
    gateways.sort(key=lambda gateway: gateway.id)
    # This home is measured here too, since `reame run` may have no worker to do it.
    directories = await asyncio.to_thread(measure_directories, config) if arca.is_local else []
    directories += [each for w in workers if w.stats for each in w.stats.directories]
    ready = obstacle(workers, gateways) is None
    return FleetState(ready, workers, gateways, info, distinct(directories), warnings)


def obstacle(workers: list[WorkerState], gateways: list[GatewayBeat]) -> str | None:
    """Why a request would get no answer, or None if it would get one."""
    if not gateways:
        return "no gateway is running"
    if any(each.state == "ready" for each in workers) or any(g.standing_by for g in gateways):
        return None
    return "no worker is ready"


async def _ask(http: aiohttp.ClientSession, beat: Heartbeat) -> WorkerState:
    stats = await fetch_stats(http, beat)
    return WorkerState(
        beat.id,
        beat.model.name,
        beat.url,
        "draining" if beat.draining else "ready" if stats else "unreachable",
        beat.version,
        beat.pace,
        stats,
    )


def _ambiguous_names(workers: list[Heartbeat]) -> list[str]:
    digests: dict[str, set[str]] = {}
    for worker in workers:
        digests.setdefault(worker.model.name, set()).add(worker.model.digest)
    return [
        f"{name!r} names {len(found)} different models, which answer differently and "
        "share no cache. Give every worker the same file, or each model its own server.model_id."
        for name, found in digests.items()
        if len(found) > 1
    ]
