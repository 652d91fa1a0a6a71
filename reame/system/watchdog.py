"""Ends the process if one of its threads hangs, since a thread cannot be ended alone."""

import asyncio
import contextlib
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass

import structlog

from reame.system import stalls

log = structlog.get_logger()

# A step may use this many times the CPU time that it is expected to need, and at least so much.
_MARGIN, _LEAST_ALLOWED_CPU_S = 20, 60.0


@dataclass
class _Step:
    thread_id: int
    allowed_cpu_s: float
    stall: stalls.Stall | None = None


class Watchdog:
    def __init__(self) -> None:
        self._step: _Step | None = None

    @contextlib.contextmanager
    def step(self, longest_s: float) -> Iterator[None]:
        """The watched thread does its work in these. `longest_s` is an estimate."""
        allowed_cpu_s = max(_MARGIN * longest_s, _LEAST_ALLOWED_CPU_S)
        self._step = _Step(threading.get_ident(), allowed_cpu_s)
        try:
            yield
        finally:
            self._step = None

    async def watch(self) -> None:
        """Runs for ever, on an event loop that is not the watched thread's."""
        while True:
            await asyncio.sleep(stalls.CHECK_INTERVAL_S)
            if not (step := self._step):
                continue
            cpu_s = _cpu_s(step.thread_id)
            if not step.stall:
                step.stall = stalls.Stall(cpu_s, step.allowed_cpu_s)
            elif step.stall.is_hang(cpu_s):
                _end_process(step.thread_id)


def _cpu_s(thread_id: int) -> float:
    if sys.platform == "darwin":  # It has no clock for another thread, so all the others count.
        return time.process_time() - time.thread_time()
    return time.clock_gettime(time.pthread_getcpuclockid(thread_id))


def _end_process(thread_id: int) -> None:
    stack = "".join(traceback.format_stack(sys._current_frames()[thread_id]))
    log.error("a step hangs, so this process ends", stack=stack)
    os._exit(os.EX_SOFTWARE)
