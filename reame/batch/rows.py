"""What the parts of a batch pass each other."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol, TextIO

from reame.text.cells import Record

Json = dict[str, Any]


class Call(NamedTuple):
    path: str
    body: Json


class Result(NamedTuple):
    status: int
    body: Json

    @property
    def fault(self) -> str | None:
        if self.status == 200:
            return None
        error = self.body.get("error")
        message = error.get("message") if isinstance(error, dict) else error
        return str(message or f"the server answered with status {self.status}")


class Format(Protocol):
    """One kind of batch: how its rows become calls, and its results a file."""

    @property
    def identity(self) -> dict[str, object]:
        """What, besides the input, decides the results; by the name that a user knows it by."""

    @property
    def max_tokens(self) -> int | None:
        """Unless each row has its own. It may change between runs."""

    def plan(self) -> Iterator[tuple[Record, Json | None]]:
        """Each row, with what the ledger must keep to make its call. A bad row has nothing."""

    def call(self, request: Json) -> Call: ...

    def is_repeatable(self, request: Json) -> bool:
        """Whether an equal request must get the same answer, and so need not be made."""

    def fault(self, result: Result) -> str | None:
        """Why a result is no use. Raises UserError if no other row could do better."""

    def write(
        self, rows: Iterable[tuple[Record, Result | None]], file: TextIO, *, faulty: bool
    ) -> None:
        """`faulty` says whether any row is bad or has failed."""
