"""Turns Anthropic's request bodies into jobs."""

import itertools
from collections.abc import Iterable, Iterator

import msgspec

from reame.errors import bad_request
from reame.protocol.jobs import Constraint, Generate
from reame.protocol.prompts import ChatPrompt, Message, Toolbox
from reame_gateway.api.anthropic.bodies import (
    ContentBlock,
    MessageBody,
    MessagesBody,
    PromptBody,
    Source,
    ToolBody,
    ToolChoice,
)
from reame_gateway.api.constraints import schema_constraint
from reame_gateway.api.continuation import continuing
from reame_gateway.api.fields import not_text, refuse
from reame_gateway.api.sampling import sampling_of, stops_of
from reame_gateway.api.tools import Function, hosted_tool, tool_call, toolbox_of

# Claude Code opens its system prompt with this block. It is meant for the server, and it changes
# with every request, so no prefix that holds it would ever be reused.
_BILLING_BLOCK = "x-anthropic-billing-header:"


def prompt_job(body: PromptBody) -> Generate:
    """A job with no more than what decides its prompt."""
    refuse(mcp_servers=body.mcp_servers, container=body.container)
    messages = list(_system(body.system or ""))
    for index, message in enumerate(body.messages):
        messages += _messages(message, f"messages[{index}].content")
    # As at Anthropic, a model thinks only when it is asked to.
    thinking = body.thinking is not None and body.thinking.type != "disabled"
    prompt = ChatPrompt(tuple(messages), _toolbox(body), thinking)
    return continuing(Generate(prompt, constraint=_constraint(body), salt=body.cache_salt or ""))


def answer_job(body: MessagesBody) -> Generate:
    return msgspec.structs.replace(
        prompt_job(body),
        sampling=sampling_of(temperature=body.temperature, top_p=body.top_p, top_k=body.top_k),
        max_tokens=body.max_tokens,
        stop=stops_of(body.stop_sequences),
        streamed=bool(body.stream),
    )


def _system(content: str | list[ContentBlock]) -> Iterator[Message]:
    kept = [each for each in _blocks(content) if not (each.text or "").startswith(_BILLING_BLOCK)]
    if text := _text(kept, "system"):
        yield Message("system", text)


def _messages(body: MessageBody, param: str) -> Iterator[Message]:
    """Each tool result is a message of its own."""
    blocks = _blocks(body.content)
    if body.role == "assistant":
        yield _assistant(blocks, param)
        return
    for are_results, group in itertools.groupby(blocks, lambda each: each.type == "tool_result"):
        if are_results:
            yield from (_tool_result(block, param) for block in group)
        else:
            yield Message(body.role, _text(group, param))


def _assistant(blocks: list[ContentBlock], param: str) -> Message:
    unspoken = ("tool_use", "thinking", "redacted_thinking")
    calls = (each for each in blocks if each.type == "tool_use")
    return Message(
        "assistant",
        _text((each for each in blocks if each.type not in unspoken), param),
        tool_calls=tuple(tool_call(call.id, call.name, call.input or {}, param) for call in calls),
        reasoning="\n".join(each.thinking for each in blocks if each.thinking),
    )


def _tool_result(block: ContentBlock, param: str) -> Message:
    text = _text(_blocks(block.content or ""), param)
    content = f"Error: {text}" if block.is_error else text
    return Message("tool", content, tool_call_id=block.tool_use_id)


def _blocks(content: str | list[ContentBlock]) -> list[ContentBlock]:
    if isinstance(content, str):
        return [ContentBlock("text", content)]
    return content or [ContentBlock("text", "")]


def _text(blocks: Iterable[ContentBlock], param: str) -> str:
    texts: list[str] = []
    for block in blocks:
        match block:
            case ContentBlock("text", str(text)):
                texts.append(text)
            case ContentBlock("document", source=Source("text", str(data))):
                texts += filter(None, [block.title, block.context, data])
            case _:
                raise not_text(block.type, param)
    return "\n".join(texts)


def _toolbox(body: PromptBody) -> Toolbox | None:
    functions = list(map(_function, body.tools or ()))
    choice = body.tool_choice or ToolChoice("auto")
    several = not choice.disable_parallel_tool_use
    match choice.type:
        case "tool":
            return toolbox_of(functions, "required", [choice.name], several=False)
        case "any":
            return toolbox_of(functions, "required", several=several)
        case mode:
            return toolbox_of(functions, mode, several=several)


def _function(tool: ToolBody) -> Function:
    if tool.type not in (None, "custom"):
        raise hosted_tool(str(tool.type))
    if tool.name is None:
        raise bad_request("A tool has no `name`.", "tools")
    return Function(tool.name, tool.description, tool.input_schema, tool.strict)


def _constraint(body: PromptBody) -> Constraint | None:
    if body.output_config and (form := body.output_config.format):
        return schema_constraint(form.schema, "output_config.format.schema", shown=body.show_schema)
    if form := body.output_format:
        return schema_constraint(form.schema, "output_format.schema", shown=body.show_schema)
    return None
