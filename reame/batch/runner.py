"""Runs a batch: plans it, sends what is not yet answered, and writes the output."""

import asyncio
import glob
import hashlib
import itertools
import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import uvloop

from reame.batch.client import Client, Fleet, Reply, connect
from reame.batch.ledger import Ledger, Pending, open_ledger
from reame.batch.progress import Progress, tell
from reame.batch.rows import Call, Format
from reame.errors import UserError
from reame.models.catalog import CATALOG
from reame.system.files import PARTIAL_SUFFIX, replacing

# With more than fill the batch, a worker has the next row at hand when one ends.
_OVERBOOKING = 1.5
_FLEET_POLL_S = 5.0
_MAX_FAULTS_TOLD = 100


class Server(NamedTuple):
    base_url: str
    api_key: str | None
    timeout_s: float
    # None for the server's default.
    model: str | None = None


class Batch:
    def __init__(self, source: Path, output: Path, form: Format) -> None:
        self._source = source
        self._output = output
        self._form = form
        self._named: set[str] = set()

    def run(
        self,
        server: Callable[[], AbstractContextManager[Server]],
        weights: str | None,
        limit: int | None,
    ) -> int:
        """Returns how many rows failed. The server is asked for only if there is work for it.

        `weights` tells the model from others, as far as that is known without the server.
        """
        with open_ledger(self._output.with_name(f"{self._output.name}.progress")) as ledger:
            identity = {"input": _file_digest(self._source), **self._form.identity}
            self._claim(ledger, identity | ({"chosen model": weights} if weights else {}))
            ledger.limit_answers(self._form.max_tokens)
            ledger.plan(
                (record, request, request is not None and self._form.is_repeatable(request))
                for record, request in itertools.islice(self._form.plan(), limit)
            )
            rows, left, requests = ledger.count()
            if not rows:
                raise UserError(f"{self._source} has no rows")
            summary = "nothing was left to compute"
            if requests:
                ledger.note({"finished": False})
                with server() as where:
                    summary = uvloop.run(self._compute(ledger, where, rows, left))
            failed = self._write(ledger)
            if poor := ledger.count_unescalated():
                tell(
                    f"Escalation failed for {poor} of the rows: the same command tries them again."
                )
        tell(f"{self._output}: {rows - failed} of {rows} rows answered ({summary}).")
        return failed

    def _claim(self, ledger: Ledger, facts: Mapping[str, object]) -> None:
        if changed := ledger.differences(facts):
            # Whoever deleted a finished batch's output wants a new one.
            if self._output.exists() or ledger.differences({"finished": True}):
                raise UserError(
                    f"the {' and the '.join(changed)} changed since this batch began, and results "
                    f"would be mixed: choose another output, or delete {ledger.path} to start again"
                )
            ledger.clear()
        ledger.note(facts)

    async def _compute(self, ledger: Ledger, server: Server, rows: int, left: int) -> str:
        async with connect(server.base_url, server.api_key, server.timeout_s) as client:
            models = await client.models()
            model = server.model or next((m for m, kind in models.items() if kind == "text"), None)
            if server.model and server.model not in models:
                raise UserError(f"the server has no model {model!r}: it has {', '.join(models)}")
            self._claim(ledger, {"model": model})
            progress = Progress(rows, left)

            def call_for(pending: Pending) -> Call:
                return self._retarget(ledger, self._form.call(pending.request), models, model)

            def finish(pending: Pending, reply: Reply, fleet: Fleet) -> None:
                self._form.fault(reply.result)  # Stops here if every row would fail alike.
                ledger.record(pending, reply.result)
                progress.advance(pending.rows, reply, fleet)

            try:
                await _keep_full(client, ledger, call_for, finish)
            finally:
                summary = progress.close()
        return summary

    def _retarget(
        self, ledger: Ledger, call: Call, models: Mapping[str, str], default: str | None
    ) -> Call:
        """A file that was written for OpenAI names models that are not here."""
        named, embeds = str(call.body.get("model") or "reame"), call.path == "/embeddings"
        # `reame run` starts an embedding model of the catalog on demand.
        is_here = named in models or (embeds and named in CATALOG)
        model = named if is_here else None if embeds else default
        if named != "reame" and named not in self._named:
            self._named.add(named)
            self._claim(ledger, {f"model that answers for {named!r}": model})
            if not is_here and len(self._named) <= _MAX_FAULTS_TOLD:
                stand_in = model or "the default one"
                tell(f"There is no model {named!r} here: {stand_in} answers for it.")
        return call._replace(body=call.body | {"model": model})

    def _write(self, ledger: Ledger) -> int:
        failed = 0
        for record, result in ledger.rows():
            if fault := record.fault or (result and self._form.fault(result)):
                failed += 1
                if failed <= _MAX_FAULTS_TOLD:
                    tell(f"{self._source}, line {record.line}: {fault}")
        if failed > _MAX_FAULTS_TOLD:
            tell(f"The output gives the reasons for {failed - _MAX_FAULTS_TOLD} more rows.")
        try:
            for abandoned in self._output.parent.glob(
                f".{glob.escape(self._output.name)}.*{PARTIAL_SUFFIX}"
            ):
                abandoned.unlink()
            with (
                replacing(self._output, durable=True) as partial,
                partial.open("w", encoding="utf-8", newline="") as file,
            ):
                self._form.write(ledger.rows(), file, faulty=failed > 0)
        except OSError as error:
            raise UserError(
                f"cannot write {self._output} ({error.strerror}): mend that and run the same "
                "command, which has the answers already"
            ) from None
        ledger.note({"finished": True})
        return failed


async def _keep_full(
    client: Client,
    ledger: Ledger,
    call_for: Callable[[Pending], Call],
    finish: Callable[[Pending, Reply, Fleet], None],
) -> None:
    """Has as many requests out as the workers can use, also as workers come and go."""
    queue, fleet, asked_at = ledger.pending(), Fleet(), -_FLEET_POLL_S
    out: dict[asyncio.Task[Reply], Pending] = {}
    try:
        while True:
            if time.monotonic() - asked_at >= _FLEET_POLL_S:
                fleet, asked_at = await client.fleet() or fleet, time.monotonic()
            room = max(0, math.ceil(fleet.parallel * _OVERBOOKING) - len(out))
            for pending in itertools.islice(queue, room):
                out[asyncio.create_task(client.send(call_for(pending)))] = pending
            if not out:
                return
            done, _ = await asyncio.wait(
                out, timeout=_FLEET_POLL_S, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                finish(out.pop(task), task.result(), fleet)
    finally:
        for task in out:
            task.cancel()
        await asyncio.gather(*out, return_exceptions=True)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
