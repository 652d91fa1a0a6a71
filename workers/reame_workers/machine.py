"""This machine's CPU, and the cores and the memory that this process may really use."""

import contextlib
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import psutil

# How the names of the CPU features start that matter to either engine.
_VECTOR_FEATURES = ("avx", "amx", "fma", "f16c", "asimd", "i8mm", "bf16", "sve")
# Several times a server's last cache.
_PROBE_BYTES, _PROBE_ROUNDS = 512 << 20, 5


class Cpu(NamedTuple):
    name: str
    features: tuple[str, ...]


def describe_cpu(root: Path = Path("/")) -> Cpu:
    if sys.platform == "darwin":
        name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
        return Cpu(name.strip(), ())
    lines = (line.partition(":") for line in (root / "proc/cpuinfo").read_text().splitlines())
    info = {key.strip(): value.strip() for key, _, value in lines}
    # An ARM core has only its maker's number and its own.
    numbers = f"{platform.machine()} {info.get('CPU implementer')}/{info.get('CPU part')}"
    features = info.get("flags", info.get("Features", "")).split()
    wanted = (feature for feature in features if feature.startswith(_VECTOR_FEATURES))
    return Cpu(info.get("model name", numbers), tuple(wanted))


def read_bytes_per_s(threads: int) -> float:
    """The memory's bandwidth, which limits how fast a model can decode."""
    size_bytes = min(_PROBE_BYTES, available_bytes() // 2)
    shares = np.array_split(np.ones(size_bytes, np.uint8), threads)
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_PROBE_ROUNDS):
            started = time.perf_counter()
            list(pool.map(np.max, shares))
            seconds.append(time.perf_counter() - started)
    return size_bytes / min(seconds)


def usable_cores(root: Path = Path("/")) -> int:
    """Respects quotas and affinity masks, because surplus threads stall every barrier."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for group in _cgroups("cpu", root):
        words = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdigit():
            limits.append(int(words[0]) // int(words[1]))
    return max(1, min(limits))


def available_bytes(root: Path = Path("/")) -> int:
    limits = [psutil.virtual_memory().available]
    for group in _cgroups("memory", root):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(group / "memory.stat")
            usage = dict(zip(words[::2], words[1::2], strict=False))
            # The group's page cache also counts against its limit, but the kernel can reclaim it.
            limits.append(int(limit[0]) - int(usage.get("anon") or usage.get("total_rss") or 0))
    return max(0, min(limits))


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """This process's cgroup (v1 or v2) and its ancestors, any of which may set the limit."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                for ancestor in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / ancestor


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
