"""How things end badly: on the command line, and over HTTP."""

import signal
import sys

import msgspec

# What ARCA answers when it meets a damaged part of its file. Its clients pass it on.
ARCA_DAMAGED = (
    "ARCA's file arca.sqlite is damaged: stop the Reame that has it open, move the file elsewhere "
    "or delete it, and start again. `reame restore FILE` then brings back a backup"
)


class UserError(Exception):
    """A fault that the user can mend. The message is one line and says what to do."""


def exit_on_sigterm() -> None:
    """Makes SIGTERM unwind the stack, as Ctrl-C does, so that half-written files are removed."""
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))


class Problem(msgspec.Struct, frozen=True):
    """Why a request failed, as it travels from worker to gateway to client."""

    status: int
    code: str
    message: str
    param: str | None = None
    retry_after_s: int = 1


class RequestError(Exception):
    """Ends a request with a problem."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


def bad_request(
    message: str, param: str | None = None, code: str = "invalid_request"
) -> RequestError:
    return RequestError(Problem(400, code, message, param))


def unavailable(code: str, message: str) -> RequestError:
    """A refusal that is worth retrying."""
    return RequestError(Problem(503, code, message))


def timed_out(seconds: float) -> RequestError:
    message = f"No answer in {seconds} seconds (server.timeout_seconds)."
    return RequestError(Problem(504, "timeout", message))


def context_exceeded(context_tokens: int, details: str) -> RequestError:
    """LiteLLM recognises it by these first words."""
    message = f"This model's maximum context length is {context_tokens} tokens. {details}"
    return bad_request(message, code="context_length_exceeded")
