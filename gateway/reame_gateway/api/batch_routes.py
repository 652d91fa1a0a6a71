"""The routes of OpenAI's Batch API."""

from typing import Any, get_args

import msgspec
from aiohttp import web
from msgspec import Struct

from reame.batching.openai_format import Url
from reame_gateway.api.fields import Metadata, Name, refuse
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.paging import Paging, page
from reame_gateway.batches.runner import BatchRunner
from reame_gateway.batches.store import Batch, Status
from reame_gateway.message_json import Json

# OpenAI's other statuses. A file is checked when its batch is made, and a batch never expires.
_NEVER_REACHED = {"finalizing_at": None, "expires_at": None, "expired_at": None}


class _BatchBody(Struct):
    input_file_id: Name
    endpoint: Url
    metadata: Metadata | None = None
    output_expires_after: Any = None


class BatchRoutes:
    def __init__(self, runner: BatchRunner) -> None:
        self._runner = runner

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/batches", self._create),
            web.get("/v1/batches", self._list),
            web.get("/v1/batches/{id}", self._read),
            web.post("/v1/batches/{id}/cancel", self._cancel),
        ]

    async def _create(self, http: web.Request) -> web.Response:
        body = decode_body(await http.read(), _BatchBody)
        refuse(": delete the files instead", output_expires_after=body.output_expires_after)
        batch = await self._runner.submit(body.input_file_id, body.endpoint, body.metadata)
        return json_response(await self._describe(batch))

    async def _list(self, http: web.Request) -> web.Response:
        store = self._runner.batches
        ids, has_more = Paging.of(http.query).choose(await store.ids())
        batches = filter(None, [await store.find(each) for each in ids])
        return json_response(page([await self._describe(each) for each in batches], has_more))

    async def _read(self, http: web.Request) -> web.Response:
        batch = await self._runner.batches.read(http.match_info["id"])
        return json_response(await self._describe(batch))

    async def _cancel(self, http: web.Request) -> web.Response:
        return json_response(await self._describe(await self._runner.cancel(http.match_info["id"])))

    async def _describe(self, batch: Batch) -> Json:
        order, last = batch.order, batch.changes[-1]
        completed, failed = last.completed, last.failed
        if batch.is_open:
            completed = await self._runner.files.count_parts(order.output_file_id)
            failed = await self._runner.files.count_parts(order.error_file_id)
        times = {change.status: change.at for change in batch.changes}
        faults = [msgspec.to_builtins(fault) | {"param": None} for fault in last.faults]
        return {
            "id": order.id,
            "object": "batch",
            "endpoint": order.endpoint,
            "model": order.model,
            "status": batch.status,
            "request_counts": {"total": order.requests, "completed": completed, "failed": failed},
            "errors": {"object": "list", "data": faults} if faults else None,
            "input_file_id": order.input_file_id,
            "output_file_id": order.output_file_id if last.completed else None,
            "error_file_id": order.error_file_id if last.failed else None,
            "completion_window": "24h",
            "metadata": order.metadata,
            "created_at": order.created_at,
            **{f"{status}_at": times.get(status) for status in get_args(Status)},
            **_NEVER_REACHED,
        }
