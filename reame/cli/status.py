"""`reame status`: the fleet as ARCA and the workers themselves describe it."""

import asyncio
import contextlib
from collections.abc import Sequence

import aiohttp

from reame.errors import UserError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import GATEWAYS, WORKERS
from reame.fleet.presence import read_roster
from reame.fleet.room import FULL_ADVICE, is_full
from reame.fleet.worker_stats import fetch_stats
from reame.protocol.heartbeats import GatewayBeat, Heartbeat
from reame.protocol.stats import WorkerStats
from reame.text.terminal import format_duration, format_table


async def describe_fleet(arca: ArcaLink) -> str:
    async with contextlib.aclosing(arca), aiohttp.ClientSession() as http:
        await arca.check()
        try:
            async with arca.use(background=True) as client:
                workers = await read_roster(client, WORKERS, Heartbeat)
                gateways = await read_roster(client, GATEWAYS, GatewayBeat)
        except ArcaUnavailableError:
            raise UserError(
                f"no ARCA answers at {arca.address}: start Reame, or give --arca"
            ) from None
        full = await is_full(arca)
        workers.sort(key=lambda worker: (worker.model.name, worker.started_at))
        stats = await asyncio.gather(*(fetch_stats(http, worker) for worker in workers))
    sections = [_workers(workers, stats), _gateways(gateways), *_warnings(workers)]
    if full:
        sections.append(f"Warning: ARCA is full, so nothing is stored. {FULL_ADVICE}")
    return "\n\n".join(sections)


def _workers(workers: Sequence[Heartbeat], stats: Sequence[WorkerStats | None]) -> str:
    if not workers:
        return "No workers."
    rows = [
        [
            "WORKER",
            "MODEL",
            "URL",
            "STATE",
            "RUNNING",
            "QUEUED",
            "TOK/S IN, OUT",
            "PROMPT REUSED",
            "ANSWER FORESEEN",
            "SAVED",
        ]
    ]
    for worker, its in zip(workers, stats, strict=True):
        state = "draining" if worker.draining else "ready" if its else "UNREACHABLE"
        figures = _figures(worker, its) if its else ["-"] * 6
        rows.append([worker.id, worker.model.name, worker.url, state, *figures])
    return format_table(rows)


def _figures(worker: Heartbeat, stats: WorkerStats) -> list[str]:
    counters, pace = stats.counters, worker.pace
    reused = counters.ram_hit_tokens + counters.disk_hit_tokens
    foreseen = counters.forced_tokens + sum(source.accepted for source in stats.drafts.values())
    # Each forced or accepted token saves a step, and each forced or drafted one costs a row.
    rows = counters.forced_tokens + sum(source.proposed for source in stats.drafts.values())
    saved_s = (reused - rows) * pace.prompt_token_s + foreseen * pace.answer_token_s
    return [
        str(stats.gauges.running_requests),
        str(stats.gauges.waiting_requests),
        f"{1 / pace.prompt_token_s:.0f}, {1 / pace.answer_token_s:.0f}",
        _share(reused, reused + counters.prefill_tokens),
        _share(foreseen, counters.generated_tokens),
        format_duration(max(0, saved_s)),
    ]


def _gateways(gateways: Sequence[GatewayBeat]) -> str:
    if not gateways:
        return "No gateways."
    rows = [["GATEWAY", "REQUESTS", "EXACT HITS", "RETRIES", "SAVED"]]
    for gateway in sorted(gateways, key=lambda gateway: gateway.id):
        counters = gateway.counters
        hits = counters.exact_hits + counters.exact_joins
        total = hits + counters.exact_misses + counters.exact_bypasses
        saved = format_duration(counters.exact_saved_seconds)
        rows.append([gateway.id, str(total), _share(hits, total), str(counters.retries), saved])
    return format_table(rows)


def _warnings(workers: Sequence[Heartbeat]) -> list[str]:
    digests: dict[str, set[str]] = {}
    for worker in workers:
        digests.setdefault(worker.model.name, set()).add(worker.model.digest)
    return [
        f"Warning: {name!r} names {len(found)} different models, which answer differently and "
        "share no cache. Give every worker the same file, or each model its own server.model_id."
        for name, found in digests.items()
        if len(found) > 1
    ]


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else "-"
