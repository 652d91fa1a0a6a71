"""Runs a soak on each engine, prints what it saw, and fails if a promise was broken."""

import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import psutil

from bench.arms import read_counters
from bench.client import Client
from bench.fleet import Boxes, start_arca
from bench.parts.fleet import await_workers
from bench.processes import Process, wait_until
from bench.soak import faults, traffic
from bench.soak.traffic import Outcome
from reame.models.library import obtain
from reame.models.nuc.copies import converted

_CLIENTS, _PAUSE_AFTER_REFUSAL_S = 32, 1.0
_CACHE_MB, _ARCA_MB = 24, 8
_SETTINGS = {"model_threads": 1, "memory_kv_mb": 64, "cache_max_size_mb": _CACHE_MB}
_CHECKED_AGAIN = 100
# From a quarter of the way to the end. The archive rightly grows a little with every answer.
_MOST_GROWTH_MB, _MOST_NEW_FILES = 25, 8


@click.command()
@click.argument("engines", nargs=-1, type=click.Choice(["nucleo", "llama"]))
@click.option("--model", default="smollm2-135m", show_default=True)
@click.option("--requests", "count", type=click.IntRange(100), default=2000, show_default=True)
@click.option(
    "--minutes", type=float, default=15, show_default=True, help="For each engine, at most."
)
def main(engines: tuple[str, ...], model: str, count: int, minutes: float) -> None:
    gguf, broken = obtain(model).path, []
    for engine in engines or ("nucleo", "llama"):
        click.echo(f"{engine}:")
        with tempfile.TemporaryDirectory() as directory:
            path = converted(gguf)[0] if engine == "nucleo" else gguf
            for finding, holds in _soak(Path(directory), path, count, 60 * minutes):
                click.echo(f"  {'ok    ' if holds else 'BROKEN'}  {finding}")
                broken += [] if holds else [finding]
    if broken:
        raise SystemExit(1)


def _soak(root: Path, model: Path, count: int, seconds: float) -> Iterator[tuple[str, bool]]:
    with (
        start_arca(root, "--max-mb", _ARCA_MB) as arca,
        Boxes(root, f"127.0.0.1:{arca.port}", model, **_SETTINGS) as boxes,
    ):
        gateway = boxes.start_gateway()
        survivor, victim = boxes.workers("survivor", "victim").values()
        client, started = Client(gateway.port), time.monotonic()
        await_workers(client, 2)
        lasting = {"gateway": gateway, "worker": survivor}
        outcomes = _send(gateway.port, range(count // 4), started + seconds, [])
        before = {name: _footprint(process) for name, process in lasting.items()}
        plan = faults.plan(arca, victim, [arca, gateway, survivor, victim], root)
        outcomes += _send(gateway.port, range(count // 4, count), started + seconds, plan)

        errors = Counter(each.error for each in outcomes if each.error)
        taken = f"{len(outcomes)} requests in {time.monotonic() - started:.0f} s"
        yield f"{taken}; refused with a reason: {dict(errors)}", len(outcomes) == count
        yield from _check_words(outcomes)
        await_workers(client, 2)
        counters = read_counters(client)
        hurt = {
            name: counters[name] for name in ("blocks_damaged", "block_write_failures", "retries")
        }
        yield f"the faults were felt: {hurt}", all(hurt.values())
        for name, process in lasting.items():
            (mb, files), (mb_before, files_before) = _footprint(process), before[name]
            flat = mb - mb_before < _MOST_GROWTH_MB and files - files_before <= _MOST_NEW_FILES
            yield (
                f"{name}: {mb_before:.0f} to {mb:.0f} MB, {files_before} to {files} open files",
                flat,
            )
        cache_mb = max(_size_mb(box.glob("blocks/*")) for box in root.glob("*/cache"))
        yield f"the larger KV cache has {cache_mb:.1f} of {_CACHE_MB} MB", cache_mb <= _CACHE_MB
        arca_mb = _size_mb(root.glob("arca/arca.sqlite"))
        yield f"ARCA has {arca_mb:.1f} of {_ARCA_MB} MB", arca_mb <= _ARCA_MB
        yield _check_against_a_plain_worker(boxes, client, outcomes, exact=model.suffix == ".nuc")


def _send(
    port: int, numbers: range, deadline: float, plan: Sequence[faults.Fault]
) -> list[Outcome]:
    """The faults are spread evenly over the requests, and each waits for the one before it."""
    due = {numbers[len(numbers) * n // (len(plan) + 1)]: fault for n, fault in enumerate(plan, 1)}
    strikes = []

    def attempt(number: int) -> Outcome | None:
        if number in due:
            strikes.append(saboteur.submit(due[number]))
        outcome = traffic.attempt(port, number) if time.monotonic() < deadline else None
        time.sleep(_PAUSE_AFTER_REFUSAL_S if outcome and outcome.error else 0)
        return outcome

    with ThreadPoolExecutor(1) as saboteur, ThreadPoolExecutor(_CLIENTS) as clients:
        outcomes = list(filter(None, clients.map(attempt, numbers)))
        for strike in strikes:
            strike.result()
    return outcomes


def _check_words(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, bool]]:
    words = {each.word for each in outcomes}
    found = [(each.word, set(re.findall("[a-z]{8}", each.text or "")) & words) for each in outcomes]
    own, foreign = (
        sum(word in seen for word, seen in found),
        sum(bool(seen - {word}) for word, seen in found),
    )
    yield f"{own} answers hold their own word, and {foreign} another's", own > 0 == foreign


def _check_against_a_plain_worker(
    boxes: Boxes, client: Client, outcomes: Sequence[Outcome], *, exact: bool
) -> tuple[str, bool]:
    """On llama.cpp a near-tie may flip, so a few may differ."""
    boxes.workers(
        "plain",
        server_model_id="plain",
        cache_enabled=False,
        speculative_corpus=False,
        speculative_lookup=False,
        speculative_forms=False,
    )
    await_workers(client, 3)
    answered = [each for each in outcomes if each.text is not None]
    sample = answered[:: max(1, len(answered) // _CHECKED_AGAIN)]
    again = {"model": "plain", "cache_salt": "again"}
    same = sum(traffic.answer(client.port, each.body | again) == each.text for each in sample)
    return f"{same} of {len(sample)} answers are those of a plain worker", same >= len(sample) * (
        1 if exact else 0.8
    )


def _footprint(process: Process) -> tuple[float, int]:
    """At rest, and without the pooled connections, which are at most one for each client."""
    watched = psutil.Process(process.child.pid)
    wait_until(lambda: watched.cpu_percent(0.5) < 10, "the fleet to rest")
    idle = sum(each.status == psutil.CONN_ESTABLISHED for each in watched.net_connections())
    return process.anonymous_mb, watched.num_fds() - idle


def _size_mb(paths: Iterator[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 2**20


main()
