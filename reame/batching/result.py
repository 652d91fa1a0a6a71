"""What one request of a batch was answered with."""

from typing import Any, NamedTuple


class Result(NamedTuple):
    status: int
    body: dict[str, Any]

    @property
    def error(self) -> dict[str, Any]:
        """In OpenAI's shape, whatever the server sent."""
        error = self.body.get("error")
        return error if isinstance(error, dict) else {"message": error}

    @property
    def fault(self) -> str | None:
        if self.status == 200:
            return None
        return str(self.error.get("message") or f"the server answered with status {self.status}")
