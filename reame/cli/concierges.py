"""`reame concierges`: lists the stored concierges."""

from reame.cli.stored_data import stored_data
from reame.config.settings import Config
from reame.errors import RequestError
from reame.text.terminal import format_table, printable
from reame_gateway.concierge.store import Store
from reame_gateway.user_data import StoreError


async def list_concierges(config: Config) -> str:
    async with stored_data(config) as arca:
        store = Store(arca)
        rows = [row for name in await store.names() if (row := await _row(store, name))]
    header = ["CONCIERGE", "LINES", "UNANSWERED", "SITES"]
    return printable(format_table([header, *rows])) if rows else "No concierges."


async def _row(store: Store, name: str) -> list[str] | None:
    """None if it has just been deleted."""
    try:
        stored = await store.read(name)
    except StoreError:
        raise
    except RequestError:
        return [name, "unreadable", "-", "-"]
    if not stored:
        return None
    (_, sheet), unanswered = stored, await store.unanswered(name)
    return [name, str(len(sheet.facts)), str(len(unanswered)), ", ".join(sheet.origins) or "-"]
