"""A session, as the gateway works with it."""

from typing import NamedTuple

from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Message, Toolbox


class Setting(NamedTuple):
    """What decides a session's KV, besides its messages."""

    model: str | None = None
    salt: str = ""
    toolbox: Toolbox | None = None
    thinking: bool | None = None
    constraint: Constraint | None = None


class Session(NamedTuple):
    id: str
    # Both in seconds since 1970. Turns of Reame 0.1 carry no time, and so do not move `updated`.
    created: int
    updated: int
    messages: tuple[Message, ...]
    setting: Setting
    # How many messages its snapshot has, and the index of that snapshot's record.
    saved_messages: int | None = None
    saved_record: int = 0
    # Whether its last turn carries no time, so that it may have been used since `updated`.
    undated: bool = False
