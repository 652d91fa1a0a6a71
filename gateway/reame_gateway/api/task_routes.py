"""The routes that define a task, teach it, run it and look into it.

The modules that learn are imported by the first request that needs them, since they take 60 MB.
"""

import asyncio
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from reame.errors import Problem, timed_out
from reame_gateway.api.exchange import cache_control
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.json_limits import bounded_source, check_depth
from reame_gateway.api.middleware import LOG_FIELDS
from reame_gateway.lazy_imports import preload
from reame_gateway.message_json import Json
from reame_gateway.tasks.catalog import Tasks
from reame_gateway.tasks.definition import DEFAULT_PRECISION, MAX_INPUT_CHARACTERS, Definition
from reame_gateway.tasks.examples import Author, Input
from reame_gateway.tasks.store import task_not_found

if TYPE_CHECKING:
    from reame_gateway.tasks.results import Result
    from reame_gateway.tasks.task import Task

_MAX_INPUTS = 2048


class _TaskBody(Struct):
    schema: dict[str, Any]
    instructions: Annotated[str, Meta(max_length=MAX_INPUT_CHARACTERS)] | None = None
    precision: Annotated[float, Meta(ge=0.5, lt=1)] | None = None
    model: Annotated[str, Meta(max_length=256)] | None = None
    thinking: bool | None = None


class _ExampleBody(Struct):
    input: Input
    output: dict[str, Any]
    source: Author = "person"


class _ExamplesBody(Struct):
    examples: list[_ExampleBody]


class _RunBody(Struct):
    inputs: Annotated[list[Input], Meta(max_length=_MAX_INPUTS)]


class TaskRoutes:
    def __init__(self, tasks: Tasks, timeout_s: float) -> None:
        self._tasks = tasks
        self._timeout_s = timeout_s

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/tasks", self._list),
            web.put("/v1/tasks/{name}", self._define),
            web.get("/v1/tasks/{name}", self._describe),
            web.delete("/v1/tasks/{name}", self._delete),
            web.post("/v1/tasks/{name}/examples", self._add_examples),
            web.get("/v1/tasks/{name}/examples", self._examples),
            web.post("/v1/tasks/{name}/run", self._run),
            web.get("/v1/tasks/{name}/review", self._review),
        ]

    async def _list(self, _http: web.Request) -> web.Response:
        tasks = await self._tasks.all()
        return _list_response([{"name": name, **_summary(task)} for name, task in tasks.items()])

    async def _define(self, http: web.Request) -> web.Response:
        body = decode_body(await http.read(), _TaskBody)
        bounded_source(body.schema, "`schema`", "schema")
        precision = body.precision or DEFAULT_PRECISION
        definition = Definition(
            body.schema, body.instructions or "", precision, body.model, body.thinking
        )
        await self._tasks.define(http.match_info["name"], definition)
        return await self._describe(http)

    async def _describe(self, http: web.Request) -> web.Response:
        await preload("reame_gateway.tasks.report")
        from reame_gateway.tasks.report import describe_task

        return json_response(await describe_task(await self._task(http)))

    async def _delete(self, http: web.Request) -> web.Response:
        await self._tasks.delete(name := http.match_info["name"])
        return json_response({"name": name, "object": "task", "deleted": True})

    async def _add_examples(self, http: web.Request) -> web.Response:
        await preload("reame_gateway.tasks.intake")
        from reame_gateway.tasks.intake import take_in

        body = decode_body(await http.read(), _ExamplesBody)
        # Examples that the task already has are not stored again, so an old copy of it will not do.
        task = await self._task(http, insist=True)
        check_depth([each.output for each in body.examples], "An output", "examples")
        given = [(each.input, each.output, each.source) for each in body.examples]
        new, contradictions = await asyncio.to_thread(take_in, task, given)
        if new and not await task.learn(new):
            raise task_not_found(task.name)
        await task.predictor(latest=True)
        counts = {"added": len(new), "examples": len(task.examples)}
        return json_response(counts | {"contradictions": contradictions})

    async def _examples(self, http: web.Request) -> web.Response:
        task = await self._task(http, insist=True)
        return _list_response(
            [
                {"input": given, "output": task.schema.nested(values), "source": author}
                for given, values, author in await task.examples_as_given()
            ]
        )

    async def _run(self, http: web.Request) -> web.Response:
        await preload("reame_gateway.tasks.results")
        from reame_gateway.tasks.results import run_task

        body, task = decode_body(await http.read(), _RunBody), await self._task(http)
        http[LOG_FIELDS]["rows"] = len(body.inputs)
        try:
            async with asyncio.timeout(self._timeout_s):
                results = await run_task(task, body.inputs, cache_control(http))
        except TimeoutError:
            raise timed_out(self._timeout_s) from None
        return json_response({"results": list(map(_describe_result, results))})

    async def _review(self, http: web.Request) -> web.Response:
        await preload("reame_gateway.tasks.review")
        from reame_gateway.tasks.review import rows_to_review

        return _list_response(await rows_to_review(await self._task(http)))

    async def _task(self, http: web.Request, *, insist: bool = False) -> "Task":
        return await self._tasks.get(http.match_info["name"], insist=insist)


def _summary(task: "Task | None") -> Json:
    if task is None:
        return {"unreadable": True}
    return {"instructions": task.definition.instructions, "examples": len(task.examples)}


def _describe_result(result: "Result | Problem") -> Json:
    if isinstance(result, Problem):
        return {"error": {"message": result.message, "code": result.code}}
    return {"output": result.output, **msgspec.structs.asdict(result.verdict)}


def _list_response(data: list[Json]) -> web.Response:
    return json_response({"object": "list", "data": data})
