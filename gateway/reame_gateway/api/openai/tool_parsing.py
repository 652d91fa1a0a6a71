"""Reads the tools that a chat offers, and the calls that its messages hold."""

from reame.protocol.prompts import Toolbox, ToolCall
from reame_gateway.api import tools
from reame_gateway.api.openai.bodies import AllowedTools, NamedTool, PromptFields, ToolCallBody
from reame_gateway.message_json import decode_arguments


def toolbox(body: PromptFields) -> Toolbox | None:
    functions = [tool.function for tool in body.tools or ()]
    several = body.parallel_tool_calls is not False
    match body.tool_choice:
        case NamedTool(function):
            return tools.toolbox_of(functions, "required", [function.name], several=False)
        case AllowedTools(subset):
            names = (each.function.name for each in subset.tools)
            return tools.toolbox_of(functions, subset.mode, names, several=several)
        case mode:
            return tools.toolbox_of(functions, mode or "auto", several=several)


def tool_call(call: ToolCallBody, param: str) -> ToolCall:
    arguments = decode_arguments(call.function.arguments)
    return tools.tool_call(call.id, call.function.name, arguments, param)
