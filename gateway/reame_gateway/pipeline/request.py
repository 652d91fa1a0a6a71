"""What travels through the pipeline: a request goes down, and updates come back.

The updates are Started, any number of Text, and Finished. A failure is a RequestError.
"""

import contextlib
import math
import secrets
from collections.abc import AsyncGenerator, Iterable
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from reame.protocol.events import Finished, Text, join_texts
from reame.protocol.jobs import Generate, Score, TextJob


class CacheControl(NamedTuple):
    # Whether an answer may come from the exact cache, and go into it.
    reusable: bool = True
    # Whether the request must leave no trace at all.
    no_store: bool = False


class Request(Struct, frozen=True):
    job: TextJob
    # As the client named it, until the stage that chooses the model has put a served name here.
    model: str = ""
    session_id: str | None = None
    # False under `Cache-Control: no-cache` or `no-store`.
    reusable: bool = True
    # Whether Reame itself asks, and so wants this very model's answer to this very prompt.
    relayed: bool = False
    # On the event loop's clock.
    deadline: float = math.inf
    # The workers that have already failed it.
    excluded_workers: frozenset[str] = frozenset()
    id: str = field(default_factory=lambda: secrets.token_hex(12))

    @property
    def cacheable(self) -> bool:
        job = self.job
        repeats = isinstance(job, Score) or (
            isinstance(job, Generate) and job.sampling.deterministic
        )
        return self.reusable and repeats

    @property
    def streamed(self) -> bool:
        return isinstance(self.job, Generate) and self.job.streamed

    def but(self, **changes: object) -> "Request":
        return msgspec.structs.replace(self, **changes)

    def call_id(self, choice: int, index: int) -> str:
        """Names a tool call of the answer, within the 40 characters that OpenAI accepts."""
        return f"call_{self.id}_{choice}_{index}"


class Started(NamedTuple):
    """The request is valid. A second one means that an unstreamed answer begins again."""

    model: str
    cache: Literal["hit", "semantic", "miss", "bypass"] = "bypass"
    # The worker that computes the answer, or once did.
    worker_id: str = ""
    fingerprint: str = ""
    # The keywords of the schemas that the answer may break.
    loosened: tuple[str, ...] = ()


Update = Started | Text | Finished
Updates = AsyncGenerator[Update, None]


class Answer(NamedTuple):
    start: Started
    # One for each choice.
    texts: tuple[Text, ...]
    end: Finished

    @classmethod
    def of(cls, updates: Iterable[Update]) -> "Answer":
        texts: list[Text] = []
        for update in updates:
            match update:
                case Started():
                    start, texts = update, []
                case Text():
                    texts.append(update)
                case Finished():
                    end = update
        choices = [[Text(choice=choice)] for choice in range(len(end.reasons))]
        for text in texts:
            choices[text.choice].append(text)
        return cls(start, tuple(map(join_texts, choices)), end)

    @property
    def updates(self) -> list[Update]:
        return [self.start, *self.texts, self.end]


async def collect(updates: Updates) -> Answer:
    async with contextlib.aclosing(updates):
        return Answer.of([update async for update in updates])
