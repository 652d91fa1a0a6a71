"""What a request learns about its answer, in order: Started, any number of Text, then Finished."""

from typing import Literal, NamedTuple

from reame.errors import Problem, RequestError
from reame.fleet import Heartbeat
from reame.messages import Finished, Text


class Started(NamedTuple):
    cache: Literal["hit", "miss", "bypass"]
    # The worker that computes the answer, or once did.
    worker_id: str


Update = Started | Text | Finished


class WorkerError(RequestError):
    """One worker's failure. Another worker may do better."""

    def __init__(self, problem: Problem, worker: Heartbeat) -> None:
        super().__init__(problem)
        self.worker = worker
