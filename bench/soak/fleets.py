"""The fleet that is soaked, and the reference fleet that says what its answers should be."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.client import Client
from bench.fleet import Boxes, start_arca
from bench.processes import Process
from bench.soak.models import write_embedder, write_language_model

MODEL, EMBEDDER = "tiny", "tiny-embedder"
# So small that the KV pool, the disk cache, the archive and ARCA all have to evict.
CACHE_MB, ARCA_MB = 4, 32
_COMMON = {
    "model_engine": "nucleo",
    "model_threads": 1,
    "memory_kv_mb": 2,
    "tasks_embedding_models": EMBEDDER,
}
_SOAKED = {"cache_max_size_mb": CACHE_MB, "speculative_corpus_mb": 1}
_PLAIN = dict.fromkeys(
    (
        "cache_enabled",
        "cache_responses",
        "speculative_corpus",
        "speculative_lookup",
        "speculative_forms",
    ),
    False,
)


class Fleet(NamedTuple):
    directory: Path
    arca: Process
    gateways: list[Process]
    workers: list[Process]
    embedder: Process

    @property
    def processes(self) -> list[Process]:
        return [self.arca, *self.gateways, *self.workers, self.embedder]


@contextlib.contextmanager
def start_fleets(root: Path) -> Iterator[tuple[Fleet, Fleet]]:
    """The reference has no caches and no drafts, and shares only the models' files."""
    model = write_language_model(root / f"{MODEL}.gguf")
    embedder = write_embedder(root / f"{EMBEDDER}.gguf")
    with (
        _start(root / "soaked", model, embedder, size=2, **_SOAKED) as soaked,
        _start(root / "reference", model, embedder, size=1, **_PLAIN) as reference,
    ):
        yield soaked, reference


@contextlib.contextmanager
def _start(
    directory: Path, model: Path, embedder: Path, size: int, **settings: object
) -> Iterator[Fleet]:
    with (
        start_arca(directory, "--max-mb", ARCA_MB) as arca,
        Boxes(directory, f"127.0.0.1:{arca.port}", model, **_COMMON, **settings) as boxes,
    ):
        workers = list(boxes.workers(*(f"worker{n}" for n in range(size))).values())
        (encoder,) = boxes.workers("embedder", model=embedder).values()
        gateways = [boxes.start_gateway() for _ in range(size)]
        for gateway in gateways:
            gateway.wait_until(Client(gateway.port).ready, "a gateway")
        yield Fleet(directory, arca, gateways, workers, encoder)
