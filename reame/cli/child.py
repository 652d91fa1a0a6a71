"""The worker process of `reame run`.

It reads its assignment from standard input, and answers on standard output with one line: that it
is ready, or why it cannot be. Before and after that line, it keeps saying that it is alive. It
lives only as long as that input stays open.
"""

import asyncio
import atexit
import contextlib
import gc
import os
import signal
import sys
import threading
import time

import msgspec

from reame.cli.supervisor import ALIVE, READY, STOP_DEADLINE_S, Assignment
from reame.errors import UserError, exit_on_sigterm
from reame.system.logs import configure_logs

_ALIVE_INTERVAL_S = 1.0


class _Pulse:
    """Comes from a thread during loading, and then from the event loop, which may hang alone."""

    def __init__(self) -> None:
        self._loaded = threading.Event()
        threading.Thread(target=self._beat_while_loading, daemon=True).start()

    def ready(self) -> None:
        os.write(1, READY)
        self._loaded.set()
        self._beat_from_loop()

    def _beat_while_loading(self) -> None:
        while not self._loaded.wait(_ALIVE_INTERVAL_S):
            self._beat()

    def _beat_from_loop(self) -> None:
        self._beat()
        asyncio.get_running_loop().call_later(_ALIVE_INTERVAL_S, self._beat_from_loop)

    def _beat(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # The parent has died, and this process follows.
            os.write(1, ALIVE)


def _follow_parent() -> None:
    while os.read(0, 4096):
        pass
    # A second signal tells the worker not to drain. They differ, since equal ones may be merged.
    os.kill(os.getpid(), signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(STOP_DEADLINE_S)
    os._exit(1)


def main() -> None:
    exit_on_sigterm()
    atexit.register(gc.freeze)  # For a quick exit.
    signal.signal(signal.SIGINT, lambda *_: None)
    assignment = msgspec.json.decode(sys.stdin.buffer.readline(), type=Assignment)
    threading.Thread(target=_follow_parent, daemon=True).start()
    pulse, config = _Pulse(), assignment.config
    configure_logs("worker", config.logging.level or "info")
    assert config.model.path

    from reame_workers.service import run_worker

    try:
        run_worker(
            config.model.path,
            assignment.arca_url,
            config,
            assignment.group,
            pulse.ready,
        )
    except UserError as error:
        os.write(1, os.fsencode(f"{error}\n"))
        sys.exit(1)


if __name__ == "__main__":
    main()
