"""A client that sends a request again after a failure, but only if a fault excuses that failure."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, NamedTuple

import aiohttp
import orjson

from bench.client import Json
from bench.processes import Process
from bench.soak.faults import ARCA_FAULTS, Fault, Faults
from bench.soak.fleets import Fleet
from bench.soak.tally import Breach, BreachError, Tally

PATIENCE_S, PAUSE_S = 120, 0.3


class RefusedError(Exception):
    """The gateway said that it cannot answer now: with a 503, or with an error in a stream."""


async def read_json(response: aiohttp.ClientResponse) -> Any:
    return orjson.loads(await response.read())


class Call(NamedTuple):
    method: str
    path: str
    # JSON, or the bytes of a file to upload.
    body: Json | bytes | None = None
    # The faults that may cause a refusal. By default, those that the docs name for users' data.
    excuses: Collection[Fault] = ARCA_FAULTS
    read: Callable[[aiohttp.ClientResponse], Awaitable[Any]] = read_json
    headers: Mapping[str, str] | None = None
    # Whether a 404 is a reply, which is given as None.
    may_be_missing: bool = False
    # For a write that must not be repeated. After a broken connection, this finds the reply that
    # was missed, or None if the write had no effect.
    recover: Callable[[], Awaitable[Any]] | None = None
    counts: bool = True


class Caller:
    """Each request goes to a gateway of the fleet at random, as through a load balancer."""

    def __init__(
        self, http: aiohttp.ClientSession, fleet: Fleet, faults: Faults, tally: Tally, workload: str
    ) -> None:
        self.fleet, self.faults, self.tally = fleet, faults, tally
        self._http, self._workload = http, workload

    async def send(self, call: Call) -> Any:
        try:
            async with asyncio.timeout(PATIENCE_S):
                reply = await self._until_answered(call)
        except TimeoutError:
            raise _lost(call, f"no answer in {PATIENCE_S} s") from None
        self.tally.requests[self._workload] += call.counts
        return reply

    async def _until_answered(self, call: Call) -> Any:
        while True:
            gateway, sent_at = random.choice(self.fleet.gateways), time.monotonic()
            try:
                return await self._attempt(call, gateway)
            except RefusedError as error:
                self._excuse(call, error, sent_at, call.excuses)
                await asyncio.sleep(PAUSE_S)
            except aiohttp.ClientError as error:
                is_victim = gateway is self.fleet.gateways[-1]
                self._excuse(call, error, sent_at, [Fault.GATEWAY_KILLED] if is_victim else [])
                await asyncio.sleep(PAUSE_S)
                if call.recover and (reply := await call.recover()) is not None:
                    return reply

    def _excuse(
        self, call: Call, error: Exception, sent_at: float, excuses: Collection[Fault]
    ) -> None:
        if not (fault := self.faults.active_since(sent_at, excuses)):
            raise _lost(call, f"no fault explains {error!r}")
        self.tally.resent[fault] += 1

    async def _attempt(self, call: Call, gateway: Process) -> Any:
        url = f"http://127.0.0.1:{gateway.port}{call.path}"
        async with self._http.request(
            call.method, url, data=_encoded(call.body), headers=call.headers
        ) as response:
            if response.status == 200:
                return await call.read(response)
            text = await response.text()
        if response.status == 404 and call.may_be_missing:
            return None
        if response.status == 503 and "Retry-After" in response.headers:
            raise RefusedError(text)
        raise _lost(call, f"status {response.status}: {text}")


def _encoded(body: Json | bytes | None) -> aiohttp.FormData | bytes | None:
    if isinstance(body, bytes):
        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", body, filename="requests.jsonl")
        return form
    return None if body is None else orjson.dumps(body)


def _lost(call: Call, reason: str) -> BreachError:
    return BreachError(Breach.LOST, f"{call.method} {call.path}: {reason}")
