"""Checks the tools that a request offers and the calls in its history, in any dialect."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from reame.errors import RequestError, bad_request
from reame.protocol.prompts import Tool, Toolbox, ToolCall
from reame_gateway.api.fields import UNSUPPORTED
from reame_gateway.api.json_limits import bounded_source, check_depth

MAX_TOOLS = 128

ToolName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,128}\Z")]
ToolMode = Literal["none", "auto", "required"]

_NO_PARAMETERS = {"type": "object", "properties": {}}


class Function(Struct):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


def toolbox_of(
    functions: Sequence[Function],
    mode: ToolMode = "auto",
    only: Iterable[str] = (),
    *,
    several: bool = True,
) -> Toolbox | None:
    """`only` names the functions that may be called, if not all may."""
    names = tuple(sorted(set(only)))
    if mode == "none" or (mode == "auto" and not functions and not names):
        return None
    if not functions:
        raise bad_request("`tool_choice` needs `tools`.", "tool_choice")
    uses = Counter(function.name for function in functions)
    if repeated := [name for name in uses if uses[name] > 1]:
        raise bad_request(f"Two tools are named {repeated[0]!r}.", "tools")
    if any((each.parameters or {}).get("type", "object") != "object" for each in functions):
        raise bad_request("A tool's `parameters` must be a schema of type object.", "tools")
    bounded_source([function.parameters for function in functions], "`tools`", "tools")
    if unknown := [name for name in names if name not in uses]:
        message = f"`tool_choice` names {unknown[0][:128]!r}, which is not in `tools`."
        raise bad_request(message, "tool_choice")
    return Toolbox(tuple(map(_tool, functions)), mode == "required", names, several)


def tool_call(call_id: str, name: str, arguments: Any, param: str) -> ToolCall:
    check_depth(arguments, "A tool call", param)
    return ToolCall(call_id, name, arguments)


def hosted_tool(kind: str) -> RequestError:
    """The refusal of a tool that a provider defines or runs, such as a web search."""
    message = f"Reame has no tool of type {kind[:40]!r}: offer a function with a JSON schema."
    return bad_request(message, "tools", UNSUPPORTED)


def _tool(function: Function) -> Tool:
    parameters = msgspec.json.encode(function.parameters or _NO_PARAMETERS).decode()
    return Tool(function.name, parameters, function.description or "", bool(function.strict))
