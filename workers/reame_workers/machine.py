"""The cores and the memory that this process may really use."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil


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
