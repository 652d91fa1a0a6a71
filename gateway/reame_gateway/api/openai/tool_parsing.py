"""Reads the tools that a request offers, and the calls that its messages hold."""

from collections import Counter

import msgspec

from reame.errors import bad_request
from reame.protocol.prompts import Tool, Toolbox, ToolCall
from reame_gateway.api.json_limits import bounded_source, check_depth
from reame_gateway.api.openai.bodies import AllowedTools, NamedTool, PromptFields, ToolCallBody
from reame_gateway.message_json import decode_arguments

_NO_PARAMETERS = {"type": "object", "properties": {}}


def toolbox(body: PromptFields) -> Toolbox | None:
    choice, functions = body.tool_choice or "auto", [tool.function for tool in body.tools or ()]
    if choice == "none" or (choice == "auto" and not functions):
        return None
    if not functions:
        raise bad_request("`tool_choice` needs `tools`.", "tool_choice")
    name, uses = Counter(function.name for function in functions).most_common(1)[0]
    if uses > 1:
        raise bad_request(f"Two tools are named {name!r}.", "tools")
    if any((each.parameters or {}).get("type", "object") != "object" for each in functions):
        raise bad_request("A tool's `parameters` must be a schema of type object.", "tools")
    bounded_source([function.parameters for function in functions], "`tools`", "tools")
    tools = tuple(
        Tool(
            function.name,
            msgspec.json.encode(function.parameters or _NO_PARAMETERS).decode(),
            function.description or "",
            bool(function.strict),
        )
        for function in functions
    )
    return _narrowed(Toolbox(tools, several=body.parallel_tool_calls is not False), choice)


def _narrowed(box: Toolbox, choice: str | NamedTool | AllowedTools) -> Toolbox:
    match choice:
        case NamedTool():
            mode, named, several = "required", [choice], False
        case AllowedTools(subset):
            mode, named, several = subset.mode, subset.tools, box.several
        case _:
            mode, named, several = choice, [], box.several
    names = tuple(sorted({each.function.name for each in named}))
    if unknown := set(names).difference(tool.name for tool in box.tools):
        message = f"`tool_choice` names {min(unknown)[:128]!r}, which is not in `tools`."
        raise bad_request(message, "tool_choice")
    return Toolbox(box.tools, mode == "required", names, several)


def tool_call(call: ToolCallBody, param: str) -> ToolCall:
    arguments = decode_arguments(call.function.arguments)
    check_depth(arguments, "A tool call", param)
    return ToolCall(call.id, call.function.name, arguments)
