"""Sends a batch's requests one by one to OpenAI's routes, with enough out to fill every worker."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable

from reame.batch.client import Client, Fleet, Reply
from reame.batch.ledger import Ledger, Pending
from reame.batch.progress import MAX_ROWS_TOLD, Progress, tell
from reame.batch.rows import Call, Json, Result
from reame.errors import UserError
from reame.models.catalog import CATALOG

# With more than fill the batch, a worker has the next row at hand when one ends.
_OVERBOOKING = 1.5
_FLEET_POLL_S = 5.0


class ModelChoice:
    """Gives each call a model that the server has. A file written for OpenAI names others."""

    def __init__(self, ledger: Ledger, models: dict[str, str], chosen: str | None) -> None:
        if chosen and chosen not in models:
            raise UserError(f"the server has no model {chosen!r}: it has {', '.join(models)}")
        self._ledger, self._models = ledger, models
        self._default = chosen or next((m for m, kind in models.items() if kind == "text"), None)
        self._named: set[str] = set()
        ledger.claim({"model": self._default})

    def apply(self, call: Call) -> Call:
        named, embeds = str(call.body.get("model") or "reame"), call.path == "/embeddings"
        # `reame run` starts an embedding model of the catalog on demand.
        is_here = named in self._models or (embeds and named in CATALOG)
        model = named if is_here else None if embeds else self._default
        if named != "reame" and named not in self._named:
            self._named.add(named)
            self._ledger.claim({f"model that answers for {named!r}": model})
            if not is_here and len(self._named) <= MAX_ROWS_TOLD:
                stand_in = model or "the default one"
                tell(f"There is no model {named!r} here: {stand_in} answers for it.")
        return call._replace(body=call.body | {"model": model})


async def send_pending(
    client: Client,
    ledger: Ledger,
    call_for: Callable[[Json], Call],
    check: Callable[[Result], object] = lambda _: None,
) -> str:
    """Returns a summary. `check` raises if a result shows that every row would fail alike."""
    choice = ModelChoice(ledger, dict(await client.models()), client.server.model)
    queue, fleet, asked_at = ledger.pending(), Fleet(), -_FLEET_POLL_S
    out: dict[asyncio.Task[Reply], Pending] = {}
    progress = Progress(ledger.count())
    try:
        while True:
            # Workers may come and go.
            if time.monotonic() - asked_at >= _FLEET_POLL_S:
                fleet, asked_at = await client.fleet() or fleet, time.monotonic()
            room = max(0, math.ceil(fleet.parallel * _OVERBOOKING) - len(out))
            for pending in itertools.islice(queue, room):
                call = choice.apply(call_for(pending.request))
                out[asyncio.create_task(client.send(call))] = pending
            if not out:
                return progress.summary()
            done, _ = await asyncio.wait(
                out, timeout=_FLEET_POLL_S, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                pending, reply = out.pop(task), task.result()
                check(reply.result)
                ledger.record([(pending, reply.result)])
                progress.advance(pending.rows, reply, fleet)
    finally:
        progress.close()
        for task in out:
            task.cancel()
        await asyncio.gather(*out, return_exceptions=True)
