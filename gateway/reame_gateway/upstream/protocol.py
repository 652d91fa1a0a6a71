"""What the gateway needs of a bigger model, wherever that runs."""

from typing import Protocol

from reame.errors import RequestError
from reame.protocol.events import Finished, Text
from reame.protocol.jobs import Generate
from reame.protocol.prompts import Prompt

# The text of each choice, and how it ended.
Reply = tuple[tuple[Text, ...], Finished]


class Upstream(Protocol):
    """A failure is a RequestError. The caller sets the time limit."""

    @property
    def identity(self) -> list[str]:
        """All that is known to decide its answers."""

    def serves(self, model: str) -> bool:
        """Whether that model of the fleet is this one."""

    async def generate(self, job: Generate, reusable: bool) -> Reply:
        """The reply keeps to the job's constraint and tools."""

    async def prefill(self, prompt: Prompt, salt: str) -> None: ...


def failure_code(error: RequestError | TimeoutError) -> str:
    """For the log, which gets the code alone because a message may quote the prompt."""
    return error.problem.code if isinstance(error, RequestError) else "timeout"
