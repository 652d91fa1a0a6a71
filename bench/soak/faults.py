"""What goes wrong during a soak. Linux only."""

import contextlib
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from bench.processes import Process

Fault = Callable[[], object]

_OUTAGE_S, _FULL_DISK_S = 2, 6


def plan(arca: Process, victim: Process, everyone: Sequence[Process], root: Path) -> list[Fault]:
    return [
        lambda: _kill_and_restart(victim),
        lambda: _damage_files(root),
        lambda: _kill_and_restart(arca),
        lambda: _fill_the_disk(everyone),
        lambda: _damage_files(root),
        lambda: _kill_and_restart(victim),
    ]


def _kill_and_restart(process: Process) -> None:
    process.kill()
    time.sleep(_OUTAGE_S)
    process.start()


def _damage_files(root: Path) -> None:
    """Flips a byte in half of the KV blocks and archives, and cuts the others short."""
    chance = random.Random(0)
    for path in [*root.glob("*/cache/blocks/*-*"), *root.glob("*/archive/*/*.log")]:
        with contextlib.suppress(OSError, ValueError), path.open("r+b") as file:
            file.seek(chance.randrange(path.stat().st_size))
            if chance.random() < 0.5:
                file.write(b"\xa5")
            else:
                file.truncate()


def _fill_the_disk(processes: Sequence[Process]) -> None:
    """With a file size limit of 0, every write to any file fails, the logs' included."""
    limited = [psutil.Process(process.child.pid) for process in processes]
    limits = [each.rlimit(psutil.RLIMIT_FSIZE) for each in limited]
    for each, (_, hard) in zip(limited, limits, strict=True):
        each.rlimit(psutil.RLIMIT_FSIZE, (0, hard))
    time.sleep(_FULL_DISK_S)
    for each, limit in zip(limited, limits, strict=True):
        each.rlimit(psutil.RLIMIT_FSIZE, limit)
