"""The mix of scenarios, and the users who play them."""

import asyncio
import contextlib
import itertools
import random
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import NamedTuple

import aiohttp
import click

from bench.soak import batches, conversations, stateless, teaching
from bench.soak.caller import Caller
from bench.soak.faults import Faults
from bench.soak.fleets import Fleet
from bench.soak.ledger import Ledger
from bench.soak.questions import Questions
from bench.soak.reference import Reference
from bench.soak.tally import Breach, BreachError, Tally
from bench.soak.user import User


class Workload(NamedTuple):
    scenario: Callable[[User], Awaitable[None]]
    users: int
    # Its users wait while it has had more than this share of all requests.
    most_share: float = 1


# Each has users of its own, so that those who wait for ARCA do not hold up those who need none.
WORKLOADS = {
    "OpenAI chat": Workload(stateless.chat, 4),
    "OpenAI completions": Workload(stateless.completion, 2, 0.08),
    "Responses": Workload(stateless.response, 2),
    "Anthropic": Workload(stateless.anthropic, 3),
    "Ollama": Workload(stateless.ollama, 3),
    "disconnects": Workload(stateless.disconnect, 1, 0.05),
    "embeddings": Workload(stateless.embeddings, 2, 0.08),
    "sessions": Workload(conversations.session, 4, 0.1),
    "stored responses": Workload(conversations.response_chain, 2, 0.04),
    "tasks": Workload(teaching.task, 3, 0.08),
    "concierges": Workload(teaching.concierge, 2, 0.06),
    "Batch API": Workload(batches.batch, 2, 0.01),
}
_AUDITORS = 8
_SHOWN_BREACHES = 20


class Traffic:
    def __init__(self, http: aiohttp.ClientSession, soaked: Fleet, plain: Fleet) -> None:
        self._http, self._fleet = http, soaked
        self.tally, self.faults, self.ledger = Tally(), Faults(soaked), Ledger()
        self.reference = Reference(Caller(http, plain, Faults(plain), Tally(), ""), self.tally)
        self._questions = Questions()
        self._seeds = itertools.count()

    @contextlib.asynccontextmanager
    async def flowing(self) -> AsyncIterator[None]:
        """At the end of the block, each user finishes its scenario."""
        ending = asyncio.Event()
        async with asyncio.TaskGroup() as users:
            for name, workload in WORKLOADS.items():
                for _ in range(workload.users):
                    users.create_task(self._play(name, ending))
            yield
            ending.set()

    async def audit(self) -> None:
        """Reads back all that was ever acknowledged. These requests are not counted."""
        entries = iter(self.ledger.entries)
        caller = Caller(self._http, self._fleet, self.faults, Tally(), "")

        async def confirm_entries() -> None:
            for entry in entries:
                with self._noting_breaches():
                    await entry.confirm(caller)

        await asyncio.gather(*(confirm_entries() for _ in range(_AUDITORS)))

    async def _play(self, name: str, ending: asyncio.Event) -> None:
        workload, requests = WORKLOADS[name], self.tally.requests
        caller = Caller(self._http, self._fleet, self.faults, self.tally, name)
        while not ending.is_set():
            if requests[name] > workload.most_share * requests.total():
                await asyncio.sleep(0.1)
                continue
            # As text, so that it is not also the seed of a system prompt.
            chance = random.Random(f"scenario {next(self._seeds)}")
            with self._noting_breaches():
                user = User(caller, chance, self._questions, self.reference, self.ledger)
                await workload.scenario(user)

    @contextlib.contextmanager
    def _noting_breaches(self) -> Iterator[None]:
        try:
            yield
        except BreachError as error:
            self._note(error.breach, str(error))
        except (LookupError, TypeError, ValueError):  # A reply does not have its API's shape.
            self._note(Breach.CHANGED, traceback.format_exc(-2))

    def _note(self, breach: Breach, details: str) -> None:
        self.tally.breaches[breach] += 1
        if self.tally.breaches[breach] <= _SHOWN_BREACHES:
            click.echo(f"{time.strftime('%X')} {breach.name}: {details}")
