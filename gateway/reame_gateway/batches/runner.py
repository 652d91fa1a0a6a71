"""Takes in batches, and works through the open ones, the oldest first.

All progress is in ARCA. A gateway holds a batch's lock while it works on it, and whichever gateway
next gets the lock goes on with the rows that have no result.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

import msgspec
import structlog

from reame.batching.openai_format import Url, output_line
from reame.batching.patience import NO_MODEL, Patience, StalledError
from reame.batching.result import Result
from reame.batching.sending import send_all
from reame.errors import Problem, RequestError, bad_request
from reame.fleet.arca_link import ArcaLink
from reame.fleet.keys import batch_lock_key
from reame.system.lifecycle import first_of
from reame_gateway.batches.files import FileStore
from reame_gateway.batches.ids import new_id
from reame_gateway.batches.plan import Plan, Row, plan_of
from reame_gateway.batches.store import BATCH_PREFIX, Batch, BatchStore, Change, Fault, Order
from reame_gateway.lock import trying_lock
from reame_gateway.pipeline.task_chat import TASK_PREFIX
from reame_gateway.routing.registry import Registry

log = structlog.get_logger()

# Answers a request's body as its route would.
RowAnswerer = Callable[[Url, bytes], Awaitable[Result]]

# How soon a gateway sees what another has done: a new batch, a cancellation or a freed lock.
_POLL_INTERVAL_S = 1.0


class BatchRunner:
    def __init__(self, arca: ArcaLink, registry: Registry, answer: RowAnswerer) -> None:
        self.files, self.batches = FileStore(arca), BatchStore(arca)
        self._arca = arca
        self._registry = registry
        self._answer = answer
        # The batches whose stall is already in the log.
        self._stalled: set[str] = set()

    async def submit(self, file_id: str, endpoint: Url, metadata: dict[str, str] | None) -> Batch:
        if (await self.files.describe(file_id)).purpose != "batch":
            raise bad_request("This file is the output of a batch.", "input_file_id")
        rows, model, faults = await self._plan(file_id, endpoint)
        if not faults:
            try:
                model = await self._served(model, endpoint)
            except RequestError as error:
                if error.problem.status != 404:
                    raise
                faults = [Fault(error.problem.code, error.problem.message)]
        requests, now = 0 if faults else len(rows), int(time.time())
        order = Order(new_id(BATCH_PREFIX), now, file_id, endpoint, model, requests, metadata)
        first = Change("failed" if faults else "in_progress", faults=tuple(faults))
        return await self.batches.create(order, first)

    async def cancel(self, batch_id: str) -> Batch:
        status = (await self.batches.read(batch_id)).status
        if status in ("completed", "failed"):
            raise RequestError(Problem(409, "batch_ended", f"This batch has already {status}."))
        if status == "in_progress":
            await self.batches.add(batch_id, Change("cancelling"))
            # If it is only waiting for its turn, it ends now.
            await self._take_up(batch_id)
        return await self.batches.read(batch_id)

    async def run_forever(self) -> None:
        while True:
            await asyncio.sleep(_POLL_INTERVAL_S)
            with contextlib.suppress(RequestError):
                for batch_id in await self.batches.open_ids():
                    await self._try(batch_id)

    async def _try(self, batch_id: str) -> None:
        """A batch that cannot go on stays open, for a later try or for another gateway."""
        try:
            await self._take_up(batch_id)
            self._stalled.discard(batch_id)
        except Exception as error:
            if batch_id not in self._stalled:
                is_expected = isinstance(error, RequestError | StalledError)
                log.warning("a batch is waiting", reason=str(error), exc_info=not is_expected)
            self._stalled.add(batch_id)

    async def _take_up(self, batch_id: str) -> None:
        async with trying_lock(self._arca, batch_lock_key(batch_id)) as is_ours:
            if not is_ours:
                return
            if batch := await self.batches.find(batch_id):
                if batch.status == "in_progress":
                    await first_of(self._compute(batch.order), self._interrupted(batch_id))
                await self._end(batch.order)
            await self.batches.close(batch_id)

    async def _compute(self, order: Order) -> None:
        await self._served(order.model, order.endpoint)
        plan = await self._plan(order.input_file_id, order.endpoint)
        done = await self.files.part_numbers(order.output_file_id)
        done |= await self.files.part_numbers(order.error_file_id)
        patience = Patience()

        async def send(row: Row) -> Result:
            body = msgspec.json.encode({"model": order.model, **msgspec.json.decode(row.body)})
            return await patience.until_answered(lambda: self._answer(order.endpoint, body))

        async def record(row: Row, result: Result) -> None:
            if result.error.get("code") in ("model_not_found", NO_MODEL):
                raise StalledError(result.fault)  # The model has left, and may come back.
            file_id = order.error_file_id if result.fault else order.output_file_id
            await self.files.add_part(file_id, row.record.line, output_line(row.record, result))

        async def parallel() -> int:
            workers = self._registry.ready.get(order.model or "", ())
            return sum(worker.model.parallel for worker in workers) or 1

        pending = (row for row in plan.rows if row.record.line not in done)
        await send_all(pending, send, record, parallel)

    async def _interrupted(self, batch_id: str) -> None:
        """Returns once the batch has been cancelled or erased."""
        while True:
            await asyncio.sleep(_POLL_INTERVAL_S)
            batch = await self.batches.find(batch_id)
            if not batch or batch.status != "in_progress":
                return

    async def _end(self, order: Order) -> None:
        """Each step can be repeated, in case the gateway dies before the last."""
        batch = await self.batches.find(order.id)
        if batch is None:  # It was erased, and rows may have ended since.
            await self.files.discard(order.output_file_id)
            await self.files.discard(order.error_file_id)
        if batch is None or not batch.is_open:
            return
        completed = await self.files.part_numbers(order.output_file_id)
        failed = await self.files.part_numbers(order.error_file_id)
        # Two gateways may have come to different results for a row.
        await self.files.remove_parts(order.error_file_id, failed & completed)
        if completed:
            await self.files.publish(order.output_file_id, f"{order.id}_output.jsonl")
        if failed := failed - completed:
            await self.files.publish(order.error_file_id, f"{order.id}_error.jsonl")
        end = Change("cancelled", completed=len(completed), failed=len(failed))
        if batch.status == "in_progress":
            end.status = "completed"
        if end.status == "completed" and end.completed + end.failed < order.requests:
            end.status, end.faults = "failed", (Fault("file_not_found", "Its input was deleted."),)
        await self.batches.add(order.id, end)
        log.info("batch ended", status=end.status, completed=end.completed, failed=end.failed)

    async def _plan(self, file_id: str, endpoint: Url) -> Plan:
        content = b"".join([piece async for piece in self.files.content(file_id)])
        return await asyncio.to_thread(plan_of, content, endpoint)

    async def _served(self, model: str | None, endpoint: Url) -> str:
        if endpoint == "/v1/embeddings":
            return await self._registry.resolve(model, "embedding")
        if model and model.startswith(TASK_PREFIX):
            return model
        return await self._registry.resolve(model)
