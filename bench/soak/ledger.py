"""Every write that the fleet has acknowledged, and the reading of it back."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from bench.soak.caller import PAUSE_S, Call, Caller
from bench.soak.faults import ARCA_FAULTS
from bench.soak.tally import Breach, BreachError

_CATCH_UP_S = 10
# A busy machine can make a gateway give up on ARCA for a moment. It then logs one of these.
_ARCA_WAS_AWAY = (b"ARCA is unreachable", b"ARCA is back")


class Entry(NamedTuple):
    """What a call's reply must hold. None stands for a 404."""

    call: Call
    expected: object
    view: Callable[[Any], object] = lambda reply: reply

    async def confirm(self, caller: Caller) -> None:
        """A gateway may answer from what it last read, but only while it cannot reach ARCA."""
        asked_at = time.monotonic()
        log_sizes = {each.log: each.log.stat().st_size for each in caller.fleet.gateways}
        if (first := await self._read(caller, self.call)) == self.expected:
            return
        for _ in range(int(_CATCH_UP_S / PAUSE_S)):
            await asyncio.sleep(PAUSE_S)
            if await self._read(caller, self.call._replace(counts=False)) == self.expected:
                await asyncio.sleep(1)  # For the gateway's next look at ARCA.
                logs = b"".join(log.read_bytes()[size:] for log, size in log_sizes.items())
                was_away = any(line in logs for line in _ARCA_WAS_AWAY)
                if was_away or caller.faults.active_since(asked_at, ARCA_FAULTS):
                    caller.tally.resent["an old state, while ARCA was away"] += 1
                    return
                break
        details = f"{self.call.path} gave {first!r} instead of {self.expected!r}"
        raise BreachError(Breach.WRITE_LOST, details)

    async def _read(self, caller: Caller, call: Call) -> object:
        reply = await caller.send(call._replace(may_be_missing=True))
        return None if reply is None else self.view(reply)


class Ledger:
    def __init__(self) -> None:
        self.entries: list[Entry] = []

    async def keep(self, caller: Caller, entry: Entry) -> None:
        """Reads it back now, and notes it for the end of the soak."""
        await entry.confirm(caller)
        self.entries.append(entry)

    async def delete(self, caller: Caller, path: str) -> None:
        await caller.send(Call("DELETE", path, may_be_missing=True))
        await self.keep(caller, Entry(Call("GET", path), None))
