"""Version 1 of a session's stored form: a list of JSON records.

These types are the format. They are apart from the protocol's, which may be renamed, and are
converted field by field so that mypy notices when one is. A new field here needs a default.
"""

import secrets
import time
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Message, Tool, Toolbox, ToolCall
from reame_gateway.sessions.session import Session, Setting

_FORMAT_VERSION = 1


class _ToolCall(Struct):
    id: str
    name: str
    arguments: Any


class _Message(Struct, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: str | None = None
    tool_calls: tuple[_ToolCall, ...] = ()
    tool_call_id: str | None = None
    reasoning: str = ""


class _Tool(Struct, omit_defaults=True):
    name: str
    parameters: str
    description: str = ""
    strict: bool = False


class _Toolbox(Struct, omit_defaults=True):
    tools: tuple[_Tool, ...]
    required: bool = False
    only: tuple[str, ...] = ()
    several: bool = True


class _Schema(Struct):
    source: str
    shown: bool | UnsetType = UNSET


class _Setting(Struct, omit_defaults=True):
    model: str | None = None
    salt: str = ""
    toolbox: _Toolbox | None = None
    thinking: bool | None = None
    # No other kind of constraint is a part of the prompt.
    schema: _Schema | None = None


class _Header(Struct, tag="header"):
    version: int
    created: int


class _Turn(Struct, tag="turn"):
    # A write that got no reply is sent again, so a turn may be stored twice. It counts once.
    id: str
    messages: tuple[_Message, ...]
    setting: _Setting
    at: int = 0


class _Saved(Struct, tag="saved"):
    pass


_decode = msgspec.json.Decoder(_Header | _Turn | _Saved).decode

SNAPSHOT_RECORD = msgspec.json.encode(_Saved())


def header_record(created: int) -> bytes:
    return msgspec.json.encode(_Header(_FORMAT_VERSION, created))


def turn_record(messages: Sequence[Message], setting: Setting) -> bytes:
    stored = tuple(map(_write_message, messages))
    return msgspec.json.encode(
        _Turn(secrets.token_hex(8), stored, _write_setting(setting), int(time.time()))
    )


def read_session(session_id: str, stored: Sequence[bytes | str]) -> Session:
    """Raises ValueError if the records are damaged, or of another version."""
    header, *records = map(_decode, stored)
    if not isinstance(header, _Header) or header.version != _FORMAT_VERSION:
        raise ValueError("another format")
    session = Session(session_id, header.created, header.created, (), Setting())
    messages: list[Message] = []
    seen = set()
    for index, record in enumerate(records, 1):
        if isinstance(record, _Saved):
            session = session._replace(saved_messages=len(messages), saved_record=index)
        elif isinstance(record, _Turn) and record.id not in seen:
            seen.add(record.id)
            messages += map(_read_message, record.messages)
            updated = max(session.updated, record.at)
            session = session._replace(
                setting=_read_setting(record.setting),
                updated=updated,
                undated=index > 1 and not record.at,  # The first turn is as old as the header.
            )
    return session._replace(messages=tuple(messages))


def _write_message(message: Message) -> _Message:
    calls = tuple(_ToolCall(call.id, call.name, call.arguments) for call in message.tool_calls)
    return _Message(
        message.role, message.content, message.name, calls, message.tool_call_id, message.reasoning
    )


def _read_message(stored: _Message) -> Message:
    calls = tuple(ToolCall(call.id, call.name, call.arguments) for call in stored.tool_calls)
    return Message(
        stored.role, stored.content, stored.name, calls, stored.tool_call_id, stored.reasoning
    )


def _write_setting(setting: Setting) -> _Setting:
    toolbox = None
    if box := setting.toolbox:
        tools = tuple(_Tool(t.name, t.parameters, t.description, t.strict) for t in box.tools)
        toolbox = _Toolbox(tools, box.required, box.only, box.several)
    form = setting.constraint
    schema = _Schema(form.source, form.shown) if form and form.kind == "json_schema" else None
    return _Setting(setting.model, setting.salt, toolbox, setting.thinking, schema)


def _read_setting(stored: _Setting) -> Setting:
    toolbox = None
    if box := stored.toolbox:
        tools = tuple(Tool(t.name, t.parameters, t.description, t.strict) for t in box.tools)
        toolbox = Toolbox(tools, box.required, box.only, box.several)
    schema = stored.schema
    constraint = Constraint("json_schema", schema.source, shown=schema.shown) if schema else None
    return Setting(stored.model, stored.salt, toolbox, stored.thinking, constraint)
