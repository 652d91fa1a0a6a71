"""Palimpsest with 5 million tokens: a look-up's time, its memory, and a start."""

import time
from pathlib import Path

import numpy as np
import psutil

from bench.figures import Comparison, Figure
from bench.parts.setting import Setting
from reame.config.settings import SpeculativeConfig
from reame_workers.drafting.palimpsest.archive import Palimpsest
from reame_workers.drafting.palimpsest.log import NO_TENANT, ArchiveLog, Record
from reame_workers.drafting.source import DraftContext, TokenArray

_VOCABULARY, _ANSWERS, _ANSWER_TOKENS = 49_152, 50_000, 100


def _answer(number: int) -> TokenArray:
    """One of 50 templates with a third of its tokens new, all as unevenly frequent as words."""
    template, fresh = (
        np.random.default_rng(seed).zipf(1.2, _ANSWER_TOKENS) for seed in (number % 50, number + 50)
    )
    return (np.where(np.arange(_ANSWER_TOKENS) % 18 < 12, template, fresh) % _VOCABULARY).astype(
        np.uint32
    )


def look_up(setting: Setting) -> Comparison:
    comparison = Comparison("archive")
    comparison.add("reame", measure(setting.directory, _ANSWERS))
    return comparison


def measure(directory: Path, answers: int) -> list[Figure]:
    budget_bytes = (SpeculativeConfig().corpus_mb << 20) * answers // _ANSWERS
    # Twice the budget, so that the records' headers do not push any of the tokens out.
    log = ArchiveLog(directory, 2 * budget_bytes)
    for number in range(answers):
        log.append(Record(number.to_bytes(8), NO_TENANT, _answer(number).tobytes()))
    before_bytes, started = psutil.Process().memory_info().rss, time.perf_counter()
    archive = Palimpsest(log, budget_bytes // 4, _VOCABULARY)
    start_s = time.perf_counter() - started
    archive.settled().result()
    load_s = time.perf_counter() - started
    memory_mb = (psutil.Process().memory_info().rss - before_bytes) / 1e6

    seconds = []
    for number in range(answers - 2500, answers + 2500):  # Half are answers that it has not seen.
        context = DraftContext(_answer(number)[: 12 + number % 80], b"", "", np.empty(0, np.uint32))
        started = time.perf_counter()
        list(archive.propose(context))
        seconds.append(time.perf_counter() - started)
    return [
        Figure("archived", archive.index.size, "tokens"),
        *(
            Figure(f"look-up, percentile {p}", 1e6 * float(np.percentile(seconds, p)), "µs")
            for p in (50, 99)
        ),
        Figure("memory", memory_mb, "MB"),
        Figure("start-up waits", 1000 * start_s, "ms"),
        Figure("loaded in the background in", load_s, "s"),
    ]
