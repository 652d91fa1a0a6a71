"""What the parts of a batch pass each other."""

from typing import Any, Literal, NamedTuple

Json = dict[str, Any]


class Call(NamedTuple):
    path: str
    body: Json


class Result(NamedTuple):
    status: int
    body: Json

    @property
    def error(self) -> Json:
        """In OpenAI's shape, whatever the server sent."""
        error = self.body.get("error")
        return error if isinstance(error, dict) else {"message": error}

    @property
    def fault(self) -> str | None:
        if self.status == 200:
            return None
        return str(self.error.get("message") or f"the server answered with status {self.status}")


class Remark(NamedTuple):
    """Why a row has no answer, or what is amiss with the one that it has."""

    # Also the name of the column that it goes to.
    kind: Literal["error", "warning"]
    text: str
