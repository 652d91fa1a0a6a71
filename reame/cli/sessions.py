"""`reame sessions`: lists the stored sessions, and deletes those that are idle."""

import re
import time
from datetime import datetime

from reame.cli.stored_data import stored_data
from reame.config.settings import Config
from reame.errors import RequestError, UserError
from reame.text.terminal import format_duration, format_size, format_table
from reame_gateway.sessions.session import Session
from reame_gateway.sessions.store import SessionStore
from reame_gateway.user_data import StoreError

_UNITS_S = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400}


def parse_duration_s(text: str) -> int:
    """A number and the start of a unit's name, as in `30d` or `12 hours`."""
    if match := re.fullmatch(r"([0-9]{1,9}) ?([a-z]+?)s?", text.strip()):
        for name, unit_s in _UNITS_S.items():
            if name.startswith(match[2]):
                return int(match[1]) * unit_s
    raise UserError(f"write --idle as a number and a unit, such as 45m, 12h or 30d, not {text!r}")


async def manage_sessions(config: Config, idle_s: int, *, delete: bool, undated: bool) -> str:
    async with stored_data(config) as arca:
        store = SessionStore(arca)
        return await (_delete_idle(store, idle_s, undated) if delete else _list(store, idle_s))


async def _list(store: SessionStore, idle_s: int) -> str:
    found = []
    for session_id in await store.ids():
        session = await _read(store, session_id)
        if session and (not idle_s or _idle_s(session) > idle_s):
            found.append((session.updated, _row(session)))
        elif not session and not idle_s:
            found.append((0, [session_id, "-", "-", "-", "unreadable"]))
    header = ["SESSION", "CREATED", "MESSAGES", "TEXT", "IDLE"]
    return format_table([header, *(row for _, row in sorted(found))]) if found else "No sessions."


async def _delete_idle(store: SessionStore, idle_s: int, undated: bool) -> str:
    """Sessions that are in the middle of a turn, or that cannot be read, always stay."""
    deleted = spared = 0
    for session_id in await store.ids():
        # In this order, so that a turn which ends meanwhile is seen by one check or the other.
        session = None if await store.is_locked(session_id) else await _read(store, session_id)
        if not session or _idle_s(session) <= idle_s:
            continue
        if session.undated and not undated:
            spared += 1
        else:
            deleted += await store.discard(session_id)
    report = f"Deleted {deleted} session(s)."
    if spared:
        report += (
            f" Kept {spared} that began before then, because Reame 0.1 did not record when their "
            "last turn was: add --undated to delete those too."
        )
    return report


async def _read(store: SessionStore, session_id: str) -> Session | None:
    """None if it is damaged, was written by a newer Reame, or has just been deleted."""
    try:
        return await store.read(session_id)
    except StoreError:
        raise
    except RequestError:
        return None


def _idle_s(session: Session) -> float:
    return max(0, time.time() - session.updated)


def _row(session: Session) -> list[str]:
    size_bytes = sum(len(message.content.encode()) for message in session.messages)
    return [
        session.id,
        f"{datetime.fromtimestamp(session.created):%Y-%m-%d %H:%M}",
        str(len(session.messages)),
        format_size(size_bytes),
        ("at most " if session.undated else "") + format_duration(_idle_s(session)),
    ]
