"""What a request asks for, and what it learns: Started, any number of Text, then Finished."""

import contextlib
from collections.abc import AsyncGenerator, Iterable
from typing import Literal, NamedTuple

from reame.errors import Problem, RequestError
from reame.fleet import Heartbeat
from reame.messages import Finished, Job, Text, join_texts


class Order(NamedTuple):
    model: str
    job: Job
    # False under `Cache-Control: no-cache` or `no-store`.
    reusable: bool = True
    # It comes from an escalation or a concierge, and is answered as it is: by this very model.
    relayed: bool = False


class Started(NamedTuple):
    cache: Literal["hit", "semantic", "miss", "bypass"]
    # The worker that computes the answer, or once did.
    worker_id: str
    fingerprint: str = ""


Update = Started | Text | Finished
Source = AsyncGenerator[Update, None]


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
                case Started():  # A second one means that the answer began again elsewhere.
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


async def collect(source: Source) -> Answer:
    async with contextlib.aclosing(source):
        return Answer.of([update async for update in source])


class WorkerError(RequestError):
    """One worker's failure. Another worker may do better."""

    def __init__(self, problem: Problem, worker: Heartbeat) -> None:
        super().__init__(problem)
        self.worker = worker
