"""Runs a worker as a child process, and starts another when it dies or hangs."""

import asyncio
import contextlib
import os
import sys
import time

import msgspec
import psutil
import structlog

from reame.cli.worker_environment import worker_environment
from reame.config.settings import Config
from reame.errors import UserError
from reame.system import stalls

log = structlog.get_logger()

# What the child writes. Any other line says why it cannot start.
ALIVE, READY = b"alive\n", b"ready\n"
# How much CPU time it may use without a word. A library may hold the interpreter's lock for long.
_SILENT_CPU_S = 120.0
# How long a worker that was told to stop may take to finish its step and write its blocks.
STOP_DEADLINE_S = 20
# A worker that keeps dying soon after it starts is restarted after longer and longer pauses.
_STABLE_AFTER_S, _LONGEST_PAUSE_S = 30, 30


class Assignment(msgspec.Struct):
    """Sent on the child's standard input, where no other user can read its secrets."""

    config: Config
    arca_url: str
    group: str


class Supervisor:
    def __init__(self, config: Config, arca_url: str, group: str) -> None:
        self._assignment = Assignment(config, arca_url, group)
        self._child: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        """Returns when the worker is ready, and raises UserError if it ends first."""
        line = None
        while line is None:
            child = self._child = await self._spawn()
            line = await _next_message(child)
        if line != READY:
            status = await child.wait()
            raise UserError(os.fsdecode(line).strip() or _describe_exit(status))

    async def restart_forever(self) -> None:
        pause_s = 0.0
        while self._child:
            started_at = time.monotonic()
            while await _next_message(self._child):
                pass
            status = await self._child.wait()
            if time.monotonic() - started_at > _STABLE_AFTER_S:
                pause_s = 0.0
            log.warning("the worker died; restarting it", status=status, pause_s=pause_s)
            await asyncio.sleep(pause_s)
            pause_s = min(max(0.5, 2 * pause_s), _LONGEST_PAUSE_S)
            try:
                await self.start()
            except UserError as error:
                log.error("the worker did not start", reason=str(error))

    def resident_bytes(self) -> int:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._child.pid).memory_info().rss if self._child else 0
        return 0

    async def stop(self) -> None:
        if self._child and self._child.stdin:
            # This is the child's signal to stop, because it also happens if we are killed.
            self._child.stdin.close()
            try:
                await asyncio.wait_for(self._child.wait(), STOP_DEADLINE_S)
            except TimeoutError:
                await _kill(self._child)

    async def _spawn(self) -> asyncio.subprocess.Process:
        # It gets its own session, so that Ctrl-C at the terminal reaches only this process. -P
        # keeps the working directory's files from being imported.
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "reame.cli.child"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=worker_environment(self._assignment.config.model),
            start_new_session=True,
        )
        assert child.stdin
        child.stdin.write(msgspec.json.encode(self._assignment) + b"\n")
        return child


async def _next_message(child: asyncio.subprocess.Process) -> bytes | None:
    """Empty once the child has ended, and None if it hung and was killed."""
    assert child.stdout
    stall = None
    while True:
        try:
            async with asyncio.timeout(stalls.CHECK_INTERVAL_S):
                line = await child.stdout.readline()
        except TimeoutError:
            if not stall:
                stall = stalls.Stall(_cpu_s(child), _SILENT_CPU_S)
            elif stall.is_hang(_cpu_s(child)):
                log.warning("the worker hangs; killing it", pid=child.pid)
                await _kill(child)
                return None
        else:
            if line != ALIVE:
                return line
            stall = None


def _cpu_s(child: asyncio.subprocess.Process) -> float:
    with contextlib.suppress(psutil.Error):
        times = psutil.Process(child.pid).cpu_times()
        return times.user + times.system
    return 0.0


async def _kill(child: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        child.kill()
    await child.wait()


def _describe_exit(status: int) -> str:
    if status == -9:
        return (
            "the worker was killed while loading, most likely for lack of memory: see `reame list`"
        )
    return (
        f"the worker ended with status {status} while loading: if the model's file is damaged, "
        "delete it and get it again. `reame pull MODEL` prints its path"
    )
