"""A fleet of real processes, each on a box of its own: its own home, so its own disk."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from bench.processes import REAME, Process, free_port, is_listening


def start_server(command: Sequence[object], log: Path, port: int, **settings: object) -> Process:
    process = Process(command, log, settings)
    process.port = port
    process.wait_until(lambda: is_listening(port), f"port {port}")
    return process


def start_arca(directory: Path, *flags: object, **settings: object) -> Process:
    port = free_port()
    directory.mkdir(exist_ok=True)
    command = [*REAME, "arca", "--port", port, "--dir", directory / "arca", *flags]
    return start_server(command, directory / "arca.log", port, **{"home": directory, **settings})


def start_redis(directory: Path, *flags: object) -> Process:
    port = free_port()
    directory.mkdir(exist_ok=True)
    command = [
        "redis-server",
        "--port",
        port,
        "--bind",
        "127.0.0.1",
        "--dir",
        directory,
        "--save",
        "",
    ]
    return start_server([*command, *flags], directory / "redis.log", port)


class Boxes(contextlib.ExitStack):
    def __init__(
        self, directory: Path, arca_url: str, model: Path | None = None, **settings: object
    ) -> None:
        super().__init__()
        self.directory = directory
        self._model = model
        self._settings = {"arca_remote": arca_url, **settings}

    def start_gateway(self, **settings: object) -> Process:
        port = free_port()
        process = self._start(f"gateway{port}", [*REAME, "gateway", "--port", port], settings)
        process.port = port
        process.wait_until(lambda: is_listening(port), "the gateway")
        return process

    def workers(
        self,
        *boxes: str,
        model: Path | None = None,
        launcher: Sequence[str] = (),
        **settings: object,
    ) -> dict[str, Process]:
        """Starts one on each box, and returns them by id."""
        command = [*launcher, *REAME, "worker", model or self._model]
        return {
            _await_id(each): each for each in [self._start(b, command, settings) for b in boxes]
        }

    def _start(self, box: str, command: Sequence[object], settings: dict[str, object]) -> Process:
        home = self.directory / box
        home.mkdir(exist_ok=True)
        log = home / f"{len(list(home.glob('*.log')))}.log"
        process = Process(command, log, {"home": home, **self._settings, **settings})
        self.callback(process.kill)
        return process


def _await_id(worker: Process) -> str:
    worker.wait_until(lambda: "worker ready" in worker.log.read_text(), "a worker")
    return str(re.findall(r'"worker": "(.*?)"', worker.log.read_text())[0])
