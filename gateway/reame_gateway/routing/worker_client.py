"""Sends a job to a worker, and reads its events."""

from collections.abc import AsyncGenerator

import aiohttp
import msgspec

from reame.errors import Problem, RequestError
from reame.protocol.events import WORKER_LOST, Accepted, Failed, Outcome, Text
from reame.protocol.heartbeats import Heartbeat
from reame.protocol.jobs import Job
from reame.protocol.wire import GATEWAY_HEADER, KEEPALIVE_INTERVAL_S, decode_event, encode_job

# The problem's code when the job never reached the worker.
UNREACHABLE = "worker_unreachable"

_LONGEST_EVENT_BYTES = 64 << 20
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=5 * KEEPALIVE_INTERVAL_S)


class WorkerError(RequestError):
    """One worker's failure. Another worker may do better."""

    def __init__(self, problem: Problem, worker: Heartbeat) -> None:
        super().__init__(problem)
        self.worker = worker


class WorkerClient:
    def __init__(self, http: aiohttp.ClientSession, gateway_id: str) -> None:
        self._http = http
        self._gateway_id = gateway_id

    async def run(
        self, worker: Heartbeat, job: Job
    ) -> AsyncGenerator[Accepted | Text | Outcome, None]:
        """Reaches the job's last event or raises WorkerError. Closing it early cancels the job."""
        headers = {**worker.authorization, GATEWAY_HEADER: self._gateway_id}
        code = UNREACHABLE
        try:
            async with self._http.post(
                f"{worker.url}/jobs",
                data=encode_job(job),
                headers=headers,
                timeout=_TIMEOUT,
                read_bufsize=_LONGEST_EVENT_BYTES,
                # A job's failure is an event. A status means another process has the port.
                raise_for_status=True,
            ) as response:
                async for line in response.content:
                    if line.isspace():
                        continue
                    code, event = WORKER_LOST, decode_event(line)
                    if isinstance(event, Failed):
                        raise WorkerError(event.problem, worker)
                    if isinstance(event, Outcome):
                        await response.read()  # To its end, or the connection cannot be reused.
                    yield event
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            pass
        verb = (
            "cannot be reached" if code == UNREACHABLE else "stopped in the middle of this answer"
        )
        raise WorkerError(Problem(503, code, f"The worker {worker.id} {verb}."), worker)
