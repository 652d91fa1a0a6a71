"""The one thread that owns the model, and the calls that other threads may make on it."""

import contextlib
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager

from reame.errors import Problem
from reame.protocol.events import WORKER_LOST
from reame_workers.engine.engine import Engine
from reame_workers.engine.request import Request

_BROKEN = Problem(503, WORKER_LOST, "The worker failed; its log has the cause.")


class ModelThread:
    def __init__(
        self,
        engine: Engine,
        wake: threading.Event,
        watched: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`wake` is set when the engine has new work, by this class or by the disk's threads.

        Every step runs inside `watched()`.
        """
        self._watched = watched
        self._engine = engine
        self._wake = wake
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stopping = False
        self.gauges = engine.gauges()
        # Done when the thread has ended. After an exception the model's state is unknown, and
        # the process must end too.
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        threading.Thread(target=self._run, name="model", daemon=True).start()

    def submit(self, request: Request) -> None:
        self.call(lambda: self._engine.add(request.first_sequence))

    def call(self, action: Callable[[], None]) -> Future[None]:
        """Runs `action` between two steps."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()

        def run() -> None:
            action()
            done.set_result(None)

        self._calls.put(run)
        self._wake.set()
        return done

    def cancel(self, request: Request) -> None:
        request.cancel()
        self._wake.set()

    def stop(self) -> None:
        """Ends the thread once its sequences have ended and their blocks are on disk."""
        self._stopping = True
        self._wake.set()

    def _run(self) -> None:
        try:
            self._loop()
        except Exception as error:
            # Jobs that have not reached the engine yet fail when their connections close.
            for sequence in self._engine.sequences:
                if not sequence.outcome:
                    sequence.outcome = _BROKEN
                    sequence.report()
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    def _loop(self) -> None:
        while True:
            self._wake.clear()
            stopping = self._stopping
            with self._watched():
                self._take_calls()
                worked = self._engine.step()
                self.gauges = self._engine.gauges()
            if stopping and self._engine.idle:
                return
            if not worked:
                self._wake.wait()

    def _take_calls(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._calls.get_nowait()()
