"""What goes wrong during a soak, and when it did. Linux only."""

import contextlib
import enum
import functools
import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

import psutil
import redis

from bench.processes import Process, is_listening
from bench.soak.fleets import Fleet

_OUTAGE_S = 3
# What a fleet may take to notice that a fault is over.
_RECOVERY_S = 5
_BALLAST_BYTES = (1 << 18, 1 << 12, 1 << 6)


class Fault(enum.StrEnum):
    ARCA_KILLED = "ARCA killed"
    WORKER_KILLED = "worker killed"
    FILES_DAMAGED = "files damaged"
    ARCA_FULL = "ARCA full"
    GATEWAY_KILLED = "gateway killed"
    DISK_FULL = "disk full"
    EMBEDDER_KILLED = "embedder killed"


ARCA_FAULTS = (Fault.ARCA_KILLED, Fault.ARCA_FULL, Fault.DISK_FULL)


class Faults:
    """The first gateway and the first worker are never killed, so that a leak in them adds up."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._chance = random.Random(0)
        self._ended_at: dict[Fault, float] = {}
        self.counts: Counter[Fault] = Counter()

    def active_since(self, moment: float, among: Collection[Fault]) -> Fault | None:
        """The latest of these faults that a request sent at that moment may have met."""
        ends = {fault: end for fault, end in self._ended_at.copy().items() if fault in among}
        latest = max(ends, key=ends.__getitem__, default=None)
        return latest if latest and moment < ends[latest] + _RECOVERY_S else None

    def inject(self, fault: Fault) -> None:
        """Returns when the fault is over."""
        self._ended_at[fault] = math.inf
        match fault:
            case Fault.ARCA_KILLED:
                self._replace_servers(self._fleet.arca)
            case Fault.GATEWAY_KILLED:
                self._replace_servers(self._fleet.gateways[-1])
            case Fault.WORKER_KILLED:
                self._replace_worker(self._fleet.workers[-1])
            case Fault.EMBEDDER_KILLED:
                self._replace_worker(self._fleet.embedder)
            case Fault.FILES_DAMAGED:
                patterns = "*/cache/blocks/*", "*/archive/*/*.log"
                self._damage(path for each in patterns for path in self._fleet.directory.glob(each))
            case Fault.DISK_FULL:
                self._fill_disks()
            case Fault.ARCA_FULL:
                self._fill_arca()
        self._ended_at[fault] = time.monotonic()
        self.counts[fault] += 1

    def restart_without_memory(self) -> None:
        """Kills ARCA and every gateway, so that whatever is read next comes from ARCA's disk."""
        self._replace_servers(self._fleet.arca, *self._fleet.gateways)

    def _replace_servers(self, *servers: Process) -> None:
        for server in servers:
            server.kill()
        time.sleep(_OUTAGE_S)
        for server in servers:
            server.start()
            server.wait_until(functools.partial(is_listening, server.port), "a new server")

    def _replace_worker(self, worker: Process) -> None:
        """The replacement also finds its converted copy of the model damaged."""
        worker.kill()
        self._damage(worker.log.parent.glob("models/.nucleo/*.nuc"))
        worker.log.rename(worker.log.with_suffix(f".{self.counts.total()}.old"))
        worker.start()
        worker.wait_until(lambda: "worker ready" in worker.log.read_text(), "a new worker")

    def _damage(self, paths: Iterable[Path]) -> None:
        """Overwrites some bytes in half of the files, and cuts the others short."""
        for path in paths:
            # A file may be empty, or evicted meanwhile.
            with contextlib.suppress(OSError, ValueError), path.open("r+b") as file:
                file.seek(self._chance.randrange(path.stat().st_size))
                if self._chance.random() < 0.5:
                    file.write(self._chance.randbytes(16))
                else:
                    file.truncate()

    def _fill_disks(self) -> None:
        """With a file size limit of 0, every write to any file fails, the logs' included."""
        with contextlib.ExitStack() as restore:
            for each in self._fleet.processes:
                process = psutil.Process(each.child.pid)
                soft, hard = process.rlimit(psutil.RLIMIT_FSIZE)
                restore.callback(process.rlimit, psutil.RLIMIT_FSIZE, (soft, hard))
                process.rlimit(psutil.RLIMIT_FSIZE, (0, hard))
            time.sleep(_OUTAGE_S)

    def _fill_arca(self) -> None:
        """With keys that cannot be evicted, so ARCA first drops every cache and lock."""
        keys = []
        with redis.Redis("127.0.0.1", self._fleet.arca.port, socket_timeout=60) as arca:
            for size in _BALLAST_BYTES:
                with contextlib.suppress(redis.OutOfMemoryError):
                    for number in itertools.count():
                        keys.append(f"ballast:{size}:{number}")
                        arca.set(keys[-1], bytes(size))
            time.sleep(_OUTAGE_S)
            for key in keys:
                arca.delete(key)
