"""Runs a soak, prints what it saw, and fails if a promise was broken."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import aiohttp
import click
import uvloop

from bench.arms import read_counters
from bench.client import Client
from bench.soak import findings
from bench.soak.faults import Fault
from bench.soak.findings import Finding
from bench.soak.fleets import Fleet, start_fleets
from bench.soak.footprint import footprints, warm_up
from bench.soak.traffic import Traffic
from reame.errors import exit_on_sigterm
from reame.system.allocator import TRIM_INTERVAL_S

_REQUESTS_PER_ROUND = 16_000
_REST_S = 2


@click.command()
@click.option("--requests", "count", type=click.IntRange(1000), default=100_000, show_default=True)
@click.option(
    "--minutes",
    type=click.FloatRange(1),
    default=55,
    show_default=True,
    help="A slower machine sends fewer requests in this time, under the same faults.",
)
def main(count: int, minutes: float) -> None:
    exit_on_sigterm()
    root = Path(tempfile.mkdtemp(prefix="reame-soak-"))
    click.echo(f"The logs are in {root}, and are kept if the soak fails.")
    with start_fleets(root) as (soaked, reference):
        warm_up(soaked)
        found = uvloop.run(_soak(soaked, reference, count, 60 * minutes))
    for finding in found:
        click.echo(f"{'ok    ' if finding.holds else 'BROKEN'}  {finding.text}")
    if not all(finding.holds for finding in found):
        raise SystemExit(1)
    shutil.rmtree(root)


async def _soak(fleet: Fleet, reference: Fleet, count: int, limit_s: float) -> list[Finding]:
    """Growth is measured over the second half of the rounds, in which ARCA is not killed."""
    half, started = max(1, count // (2 * _REQUESTS_PER_ROUND)), time.monotonic()
    rounds = [list(Fault)] * half + [[f for f in Fault if f != Fault.ARCA_KILLED]] * half
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as http:
        traffic, measured = Traffic(http, fleet, reference), []

        def rounds_due() -> float:
            elapsed_s = time.monotonic() - started
            return len(rounds) * max(traffic.tally.requests.total() / count, elapsed_s / limit_s)

        for number, faults in enumerate(rounds):
            await _run_round(traffic, faults, number, rounds_due)
            await asyncio.sleep(_REST_S + TRIM_INTERVAL_S)
            measured.append(footprints(fleet))
            click.echo(
                f"{time.monotonic() - started:.0f} s, {traffic.tally.requests.total():,} requests, "
                f"{traffic.tally.breaches.total()} breaches. "
                + "; ".join(f"{name}: {footprint}" for name, footprint in measured[-1].items())
            )
        counters = read_counters(Client(fleet.gateways[0].port))
        await asyncio.to_thread(traffic.faults.restart_without_memory)
        await traffic.audit()
    return [
        *findings.of_coverage(traffic, counters),
        *findings.of_promises(traffic),
        *findings.of_growth(measured[half - 1], measured[-1]),
        *findings.of_files(fleet),
    ]


async def _run_round(
    traffic: Traffic, faults: list[Fault], number: int, rounds_due: Callable[[], float]
) -> None:
    """The faults are spread evenly over the round, and each waits for the one before it."""
    async with traffic.flowing():
        for step, fault in enumerate([*faults, None], 1):
            await asyncio.sleep(_REST_S)
            while rounds_due() < number + step / (len(faults) + 1):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            if fault:
                await asyncio.to_thread(traffic.faults.inject, fault)


main()
