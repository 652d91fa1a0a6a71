"""Measures the directories in which Reame keeps things on this box."""

import asyncio
import contextlib
import math
import os
import shutil
import socket
import time
from collections.abc import Iterable
from pathlib import Path

from reame.config.settings import Config, home
from reame.protocol.stats import Directory

# Measuring reads the size of every KV block, and a page asks for the figures each second.
_FRESH_S = 10.0
# A slow disk must not make a worker look unreachable.
_PATIENCE_S = 0.25


def measure_directories(config: Config) -> list[Directory]:
    """Leaves out those that do not exist."""
    paths = {
        "models": home() / "models",
        "blocks": config.blocks_directory,
        "archive": config.archive_directory,
        "arca": config.arca_directory,
    }
    found = []
    for holds, path in paths.items():
        with contextlib.suppress(OSError):
            free_bytes, text = (
                shutil.disk_usage(path).free,
                os.fsencode(path).decode(errors="replace"),
            )
            found.append(Directory(socket.gethostname(), text, holds, size_of(path), free_bytes))
    return found


def distinct(directories: Iterable[Directory]) -> list[Directory]:
    """Workers that share a home each report it. The first report of a directory is kept."""
    found: dict[tuple[str, str], Directory] = {}
    for each in directories:
        found.setdefault((each.host, each.path), each)
    return [found[place] for place in sorted(found)]


def size_of(directory: Path) -> int:
    """In bytes. Links inside it are not followed."""
    size_bytes = 0
    for folder, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(OSError):  # Caches are evicted meanwhile.
                size_bytes += Path(folder, name).lstat().st_size
    return size_bytes


class DiskMeter:
    """Measures when asked, but not often, and gives the last figures if that takes long."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._directories: list[Directory] = []
        self._measured_at = -math.inf
        self._measuring: asyncio.Task[None] | None = None

    async def read(self) -> list[Directory]:
        if not self._measuring and time.monotonic() - self._measured_at > _FRESH_S:
            self._measuring = asyncio.create_task(self._measure())
        if self._measuring:
            await asyncio.wait([self._measuring], timeout=_PATIENCE_S)
        return self._directories

    async def _measure(self) -> None:
        try:
            self._directories = await asyncio.to_thread(measure_directories, self._config)
        finally:
            self._measured_at, self._measuring = time.monotonic(), None
