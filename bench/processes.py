"""Starts the programs under test, waits for them, and always ends them."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

REAME = (sys.executable, "-m", "reame")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = 120) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        time.sleep(0.02)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """Of the user's own REAME_ settings, it sees only the choice of kernels."""

    def __init__(
        self, command: Sequence[object], log: Path, settings: Mapping[str, object] | None = None
    ) -> None:
        self._command = list(map(str, command))
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("REAME_") or name == "REAME_MODEL_KERNELS"
        }
        self._environment |= {f"REAME_{k}".upper(): str(v) for k, v in (settings or {}).items()}
        self.log = log
        # Where it listens, if it does.
        self.port = 0
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        wait_until(lambda: self.child.poll() is not None or condition(), what)
        if self.child.poll() is not None:
            raise RuntimeError(f"{self._command} ended:\n{self.log.read_text()[-2000:]}")

    def stop(self) -> int:
        self.child.terminate()
        try:
            return self.child.wait(30)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self.child.kill()
        return self.child.wait()

    @property
    def resident_mb(self) -> float:
        return psutil.Process(self.child.pid).memory_info().rss / 1e6

    @property
    def anonymous_mb(self) -> float:
        """Linux only."""
        memory = psutil.Process(self.child.pid).memory_info()
        return float(memory.rss - memory.shared) / 1e6
