"""Sends a batch's requests one by one to OpenAI's routes, with enough out to fill every worker."""

import contextlib
import time
from collections.abc import Callable

from reame.batch.client import Client, Fleet, Reply
from reame.batch.ledger import Ledger, Pending
from reame.batch.progress import MAX_ROWS_TOLD, Progress, tell
from reame.batch.rows import Call, Json
from reame.batching.result import Result
from reame.batching.sending import FLEET_POLL_S, send_all
from reame.errors import UserError
from reame.models.catalog import CATALOG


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
    fleet, asked_at = Fleet(), -FLEET_POLL_S
    progress = Progress(ledger.count())

    async def parallel() -> int:
        nonlocal fleet, asked_at
        if time.monotonic() - asked_at >= FLEET_POLL_S:
            fleet, asked_at = await client.fleet() or fleet, time.monotonic()
        return fleet.parallel

    async def record(pending: Pending, reply: Reply) -> None:
        check(reply.result)
        ledger.record([(pending, reply.result)])
        progress.advance(pending.rows, reply, fleet)

    with contextlib.closing(progress):
        await send_all(
            ledger.pending(),
            lambda pending: client.send(choice.apply(call_for(pending.request))),
            record,
            parallel,
        )
        return progress.summary()
