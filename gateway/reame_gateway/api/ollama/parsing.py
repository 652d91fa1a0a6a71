"""Turns Ollama's request bodies into jobs."""

from collections.abc import Iterator

import msgspec

from reame.errors import bad_request
from reame.protocol.jobs import Constraint, Generate, Sampling
from reame.protocol.prompts import ChatPrompt, Message, Prompt, TextPrompt, ToolCall
from reame_gateway.api.constraints import ANY_OBJECT, schema_constraint
from reame_gateway.api.continuation import continuing
from reame_gateway.api.fields import refuse
from reame_gateway.api.ollama.bodies import (
    ChatBody,
    GenerateBody,
    GenerationBody,
    MessageBody,
    Options,
)
from reame_gateway.api.sampling import sampling_of, stops_of, thinks_at
from reame_gateway.api.tools import Function, tool_call, toolbox_of
from reame_gateway.message_json import Json, present

# Ollama's own, except for its repetition penalty: that one looks only at the last 64 tokens.
DEFAULT_OPTIONS: Json = {"temperature": 0.8, "top_k": 40, "top_p": 0.9}


def chat_job(body: ChatBody) -> Generate:
    toolbox = toolbox_of([_function(tool.function) for tool in body.tools or ()])
    messages = tuple(_messages(body.messages or []))
    return continuing(_job(body, ChatPrompt(messages, toolbox, _thinking(body))))


def generate_job(body: GenerateBody) -> Generate:
    refuse(images=body.images)
    refuse(": write the whole prompt, and send `raw`", template=body.template)
    refuse(": hold a conversation through /api/chat", context=body.context)
    if body.raw or body.suffix:
        return _job(body, TextPrompt(body.prompt or "", body.suffix or ""))
    system = [Message("system", body.system)] if body.system else []
    messages = (*system, Message("user", body.prompt or ""))
    return _job(body, ChatPrompt(messages, thinking=_thinking(body)))


def _job(body: GenerationBody, prompt: Prompt) -> Generate:
    options = body.options or Options()
    return Generate(
        prompt,
        _sampling(options),
        max_tokens=max(0, options.num_predict or 0) or None,
        stop=stops_of(options.stop),
        constraint=_constraint(body),
        logprobs=(body.top_logprobs or 0) if body.logprobs else None,
        streamed=body.stream is not False,
        salt=body.cache_salt or "",
    )


def _sampling(options: Options) -> Sampling:
    given = {
        "temperature": options.temperature,
        "top_p": options.top_p,
        "top_k": options.top_k,
        "min_p": options.min_p,
        "presence_penalty": options.presence_penalty,
        "frequency_penalty": options.frequency_penalty,
        "repetition_penalty": max(0.01, options.repeat_penalty) if options.repeat_penalty else None,
        "seed": None if options.seed == -1 else options.seed,
    }
    return sampling_of(**DEFAULT_OPTIONS | present(given))


def _constraint(body: GenerationBody) -> Constraint | None:
    if isinstance(body.format, dict) and body.format:
        return schema_constraint(body.format, "format", shown=body.show_schema)
    return None if body.format in (None, "") else ANY_OBJECT


def _thinking(body: GenerationBody) -> bool | None:
    return thinks_at(body.think) if isinstance(body.think, str) else body.think


def _messages(bodies: list[MessageBody]) -> Iterator[Message]:
    """Clients may leave out the ids that tie results to calls, and some templates need them."""
    unanswered: list[ToolCall] = []
    for index, body in enumerate(bodies):
        refuse(images=body.images)
        param, content = f"messages[{index}]", body.content or ""
        match body.role.lower():
            case "system" | "developer":
                yield Message("system", content)
            case "user":
                yield Message("user", content)
            case "assistant":
                unanswered = list(_calls(body, index))
                calls, reasoning = tuple(unanswered), body.thinking or ""
                yield Message("assistant", content, tool_calls=calls, reasoning=reasoning)
            case "tool":
                call_id = body.tool_call_id or _take_call(unanswered, body.tool_name)
                yield Message("tool", content, body.tool_name or None, tool_call_id=call_id)
            case role:
                raise bad_request(f"`{param}` has the unknown role {role[:40]!r}.", param)


def _calls(body: MessageBody, index: int) -> Iterator[ToolCall]:
    for number, call in enumerate(body.tool_calls or ()):
        call_id, function = call.id or f"call_{index}_{number}", call.function
        yield tool_call(call_id, function.name, function.arguments or {}, f"messages[{index}]")


def _take_call(unanswered: list[ToolCall], name: str | None) -> str | None:
    """Removes the first call of that tool, or of any if none is named, and returns its id."""
    for call in unanswered:
        if not name or call.name == name:
            unanswered.remove(call)
            return call.id
    return None


def _function(function: Function) -> Function:
    parameters = _standard_schema(function.parameters or {})
    if isinstance(properties := parameters.get("properties"), dict):
        parameters["properties"] = {
            name: _standard_schema(schema) if isinstance(schema, dict) else schema
            for name, schema in properties.items()
        }
    return msgspec.structs.replace(function, parameters=parameters)


def _standard_schema(schema: Json) -> Json:
    """Go's client writes null or "" for a missing keyword, and Python's joins types with commas."""
    standard = {
        keyword: value
        for keyword, value in schema.items()
        if value not in (None, "") or keyword in ("const", "default")
    }
    if isinstance(types := standard.get("type"), str) and "," in types:
        # Sorted, because Python's order changes from one run to the next.
        standard["type"] = sorted(name.strip() for name in types.split(","))
    return standard
