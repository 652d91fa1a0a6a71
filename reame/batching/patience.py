"""Decides whether to send a batch's request again, to a server that is busy or restarting."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from reame.batching.result import Result
from reame.protocol.events import WORKER_LOST

PATIENCE_S = 300.0
# The code of a 503 that waiting does not cure: the server was given no language model.
NO_MODEL = "no_model"

_LONGEST_PAUSE_S = 5.0
_TRANSIENT_STATUSES = (429, 502, 503)
# A row that kills three workers comes back as a 503 too, and must not stall the others for ever.
_MAX_OWN_FAILURES = 8


class StalledError(Exception):
    """No request has been answered for too long. The message is the latest one's fault."""


class Patience:
    """All of a batch's requests share one, which tells a row's own fault from the server's."""

    def __init__(self, limit_s: float = PATIENCE_S) -> None:
        self.limit_s = limit_s
        self._succeeded_at = time.monotonic()

    async def until_answered(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        failing_since, pause_s, own_failures = None, 0.1, 0
        while True:
            sent_at = time.monotonic()
            result = await attempt()
            if result.status not in _TRANSIENT_STATUSES or result.error.get("code") == NO_MODEL:
                self._succeeded_at = time.monotonic()
                return result
            error = str(result.body)
            is_overloaded = "queue_full" in error or result.status == 429
            others_succeed = self._succeeded_at > sent_at and not is_overloaded
            own_failures += others_succeed or WORKER_LOST in error
            if own_failures == _MAX_OWN_FAILURES:
                return result
            failing_since = max(failing_since or time.monotonic(), self._succeeded_at)
            if time.monotonic() - failing_since > self.limit_s:
                raise StalledError(result.fault)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
