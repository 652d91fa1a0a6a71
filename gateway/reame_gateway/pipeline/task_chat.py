"""The stage that answers a chat whose model is `task:NAME` with that task's output."""

import contextlib

import msgspec

from reame.errors import Problem, RequestError, bad_request
from reame.protocol.events import Finished, Text
from reame.protocol.jobs import Generate
from reame.protocol.prompts import ChatPrompt
from reame_gateway.lazy_imports import preload
from reame_gateway.pipeline.request import CacheControl, Request, Started, Updates
from reame_gateway.pipeline.stage import Handler
from reame_gateway.tasks.catalog import Tasks
from reame_gateway.tasks.examples import Cell, Input

TASK_PREFIX = "task:"


class TaskChat:
    """It stands before the caches, since a task's answer changes as it learns."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks

    def __call__(self, request: Request, rest: Handler) -> Updates:
        return self._answer(request) if request.model.startswith(TASK_PREFIX) else rest(request)

    async def _answer(self, request: Request) -> Updates:
        # Imported here, so that a gateway without tasks does not load NumPy and SciPy.
        await preload("reame_gateway.tasks.results")
        from reame_gateway.tasks.results import run_task

        job, message = _checked(request)
        task = await self._tasks.get(request.model.removeprefix(TASK_PREFIX))
        given = _as_columns(message) if any(task.examples.columns) else message
        (result,) = await run_task(task, [given], CacheControl(request.reusable, job.no_store))
        if isinstance(result, Problem):
            raise RequestError(result)
        yield Started(request.model)
        yield Text(msgspec.json.encode(result.output).decode())
        yield Finished(("stop",), 0, 0, 0, verdict=result.verdict)


def _checked(request: Request) -> tuple[Generate, str]:
    """The job, and its last user message."""
    job = request.job
    if not isinstance(job, Generate) or not isinstance(job.prompt, ChatPrompt):
        raise bad_request("A task answers only chats, and POST /v1/tasks/NAME/run.", "model")
    if (
        job.choices > 1
        or job.logprobs is not None
        or (job.prompt.toolbox and job.prompt.toolbox.required)
    ):
        message = (
            "A task gives one answer, as JSON text: leave out `n`, `logprobs` and `tool_choice`."
        )
        raise bad_request(message, code="unsupported_parameter")
    for each in reversed(job.prompt.messages):
        if each.role == "user":
            return job, each.content
    raise bad_request("A task's input is the last user message, and there is none.", "messages")


def _as_columns(message: str) -> Input:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(message, type=dict[str, Cell])
    return message
