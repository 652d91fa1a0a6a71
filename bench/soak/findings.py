"""Judges a soak that has ended."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bench.soak.faults import Fault
from bench.soak.fleets import ARCA_MB, CACHE_MB, Fleet
from bench.soak.footprint import Footprint, is_flat
from bench.soak.tally import Breach
from bench.soak.traffic import WORKLOADS, Traffic

_MOST_ALIKE_SHARE = 0.001
# A soak in which one of these stayed at 0 has not tested what it claims to.
_COUNTERS = (
    "exact_hits",
    "exact_joins",
    "retries",
    "cancelled_requests",
    "ram_hit_tokens",
    "disk_hit_tokens",
    "forced_tokens",
    "accepted",
    "blocks_damaged",
    "block_write_failures",
)
# A gateway can hide the other faults from its clients.
_REFUSING_FAULTS = (Fault.ARCA_FULL, Fault.DISK_FULL, Fault.GATEWAY_KILLED)


class Finding(NamedTuple):
    text: str
    holds: bool


def of_promises(traffic: Traffic) -> Iterator[Finding]:
    for breach in Breach:
        count = traffic.tally.breaches[breach]
        yield Finding(f"{count} {breach}", not count)


def of_coverage(traffic: Traffic, counters: Counter[str]) -> Iterator[Finding]:
    tally, alike_share = traffic.tally, traffic.reference.alike_share
    yield _all_occurred(f"{tally.requests.total():,} requests", tally.requests, WORKLOADS)
    yield _all_occurred("faults", traffic.faults.counts, Fault)
    yield _all_occurred("sent again", tally.resent, _REFUSING_FAULTS)
    yield _all_occurred("counters", {name: counters[name] for name in _COUNTERS}, _COUNTERS)
    yield _all_occurred("compared with the reference", tally.compared, ["answers", "embeddings"])
    yield Finding(
        f"{alike_share:.4%} of the pairs of questions have the same answer",
        alike_share <= _MOST_ALIKE_SHARE,
    )
    stored = len(traffic.ledger.entries)
    yield Finding(f"{stored:,} stored or deleted things were read back at the end", stored > 0)


def of_growth(before: Mapping[str, Footprint], after: Mapping[str, Footprint]) -> Iterator[Finding]:
    for name, last in after.items():
        yield Finding(f"{name}: from {before[name]} to {last}", is_flat(before[name], last))


def of_files(fleet: Fleet) -> Iterator[Finding]:
    cache_mb = max(_size_mb(box.glob("blocks/*-*")) for box in fleet.directory.glob("*/cache"))
    yield Finding(f"the larger KV cache has {cache_mb:.1f} of {CACHE_MB} MB", cache_mb <= CACHE_MB)
    # As in Redis, the write that crosses the limit is still taken.
    arca_mb = _size_mb(fleet.directory.glob("arca/arca.sqlite"))
    yield Finding(f"ARCA's file has {arca_mb:.1f} of {ARCA_MB} MB", arca_mb <= ARCA_MB + 1)
    logs = [*fleet.directory.rglob("*.log"), *fleet.directory.rglob("*.old")]
    tracebacks = sum(log.read_bytes().count(b"Traceback (most recent") for log in logs)
    yield Finding(f"{tracebacks} tracebacks in the logs", not tracebacks)


def _all_occurred(title: str, counts: Mapping[Any, int], expected: Iterable[str]) -> Finding:
    counts = {**dict.fromkeys(expected, 0), **counts}
    listed = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    return Finding(f"{title}: {listed}", all(counts.values()))


def _size_mb(paths: Iterable[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 2**20
