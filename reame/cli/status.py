"""`reame status`: the state of the fleet, as tables."""

from collections.abc import Sequence

from reame.cli.fleet_state import FleetState, WorkerState
from reame.fleet.arca_info import ArcaInfo
from reame.protocol.heartbeats import GatewayBeat, Pace
from reame.protocol.stats import Directory, WorkerStats
from reame.text.terminal import format_duration, format_size, format_table, printable

_NO_VERSION = "unknown"


def describe_fleet(fleet: FleetState) -> str:
    sections = [_workers(fleet.workers), _gateways(fleet.gateways), _arca(fleet.arca)]
    if fleet.directories:
        sections.append(_directories(fleet.directories))
    sections += [f"Warning: {warning}" for warning in fleet.warnings]
    return printable("\n\n".join(sections))


def _workers(workers: Sequence[WorkerState]) -> str:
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
            "VERSION",
        ]
    ]
    for worker in workers:
        state = worker.state.upper() if worker.state == "unreachable" else worker.state
        figures = _figures(worker.pace, worker.stats) if worker.stats else ["-"] * 6
        version = worker.version or _NO_VERSION
        rows.append([worker.id, worker.model, worker.url, state, *figures, version])
    return format_table(rows)


def _figures(pace: Pace, stats: WorkerStats) -> list[str]:
    counters = stats.counters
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
    rows = [["GATEWAY", "REQUESTS", "EXACT HITS", "RETRIES", "SAVED", "VERSION"]]
    for gateway in gateways:
        counters = gateway.counters
        hits = counters.exact_hits + counters.exact_joins
        total = hits + counters.exact_misses + counters.exact_bypasses
        saved = format_duration(counters.exact_saved_seconds)
        figures = [str(total), _share(hits, total), str(counters.retries), saved]
        rows.append([gateway.id, *figures, gateway.version or _NO_VERSION])
    return format_table(rows)


def _arca(arca: ArcaInfo) -> str:
    limit = format_size(arca.limit_bytes) if arca.limit_bytes else "none"
    row = [arca.program, format_size(arca.used_bytes), limit, arca.version or _NO_VERSION]
    return format_table([["STORE", "USED", "LIMIT", "VERSION"], row])


def _directories(directories: Sequence[Directory]) -> str:
    rows = [
        [d.holds, format_size(d.used_bytes), format_size(d.free_bytes), f"{d.host}:{d.path}"]
        for d in directories
    ]
    return format_table([["DISK", "USED", "FREE", "DIRECTORY"], *rows])


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else "-"
