"""Turns request bodies into jobs, and refuses what cannot be honoured."""

import codecs
import re
from typing import Any, TypeVar

import msgspec

from reame.errors import bad_request
from reame.messages import Constraint, Job, Message, Sampling, ToolCall
from reame_gateway.api.bodies import (
    Body,
    ChatBody,
    CompletionBody,
    ContentPart,
    GenerationBody,
    MessageBody,
    ResponseFormat,
    ToolCallBody,
    WarmBody,
)

B = TypeVar("B", bound=Body)

# OpenAI's default for /v1/completions. Chat has none.
_COMPLETION_MAX_TOKENS = 16
_MAX_CONSTRAINT_BYTES = 256 << 10
_MAX_JSON_DEPTH = 64
_FIELD = re.compile(r"`\$\.([^`]+)`$|missing required field `(\w+)`$")


def decode_body(data: bytes, shape: type[B]) -> B:
    try:
        return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=shape)
    except msgspec.ValidationError as error:
        field = _FIELD.search(str(error))
        raise bad_request(f"Invalid request: {error}", field and (field[1] or field[2])) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise bad_request(
            f"The body is not valid UTF-8 JSON: {error}", code="invalid_json"
        ) from None
    except RecursionError:
        raise bad_request("The body is nested too deeply.", code="invalid_json") from None


def chat_job(body: ChatBody) -> Job:
    _refuse(
        tools=body.tools and body.tool_choice != "none",
        tool_choice=body.tool_choice not in (None, "none", "auto"),
        functions=body.functions,
        web_search_options=body.web_search_options is not None,
    )
    if body.top_logprobs and not body.logprobs:
        raise bad_request("`top_logprobs` needs `logprobs` to be true.", "top_logprobs")
    logprobs = (body.top_logprobs or 0) if body.logprobs else None
    return _job(
        body, _messages(body.messages), body.max_completion_tokens or body.max_tokens, logprobs
    )


def completion_job(body: CompletionBody) -> Job:
    logprobs = None if body.logprobs is None or body.logprobs is False else int(body.logprobs)
    _refuse(suffix=body.suffix, echo=body.echo)
    match body.prompt:
        case str(prompt) | [str(prompt)]:
            return _job(body, prompt, body.max_tokens or _COMPLETION_MAX_TOKENS, logprobs)
        case _:
            raise bad_request("`prompt` must be one string.", "prompt", "unsupported_parameter")


def warm_job(body: WarmBody) -> Job:
    if (body.prompt is None) == (body.messages is None):
        raise bad_request("Give either `prompt` or `messages`.", "prompt")
    prompt = _messages(body.messages) if body.messages else body.prompt or ""
    return Job(prompt, salt=body.cache_salt or "", warm=True)


def _refuse(**asked: object) -> None:
    for name, wanted in asked.items():
        if wanted:
            raise bad_request(f"Reame does not support `{name}`.", name, "unsupported_parameter")


def _job(
    body: GenerationBody,
    prompt: str | tuple[Message, ...],
    max_tokens: int | None,
    logprobs: int | None,
) -> Job:
    _refuse(n=(body.n or 1) > 1, best_of=(body.best_of or 1) > 1, session_id=body.session_id)
    stops = [body.stop] if isinstance(body.stop, str) else body.stop or []
    return Job(
        prompt,
        _sampling(body),
        max_tokens,
        stop=tuple(sorted(set(filter(None, stops)))),
        constraint=_constraint(body.response_format),
        logprobs=logprobs,
        streamed=bool(body.stream),
        prediction=_text(body.prediction.content, "prediction", "") if body.prediction else "",
        salt=body.cache_salt or "",
    )


def _sampling(body: GenerationBody) -> Sampling:
    """Leaves out what cannot matter, so that requests with one answer have one cache key."""
    given: dict[str, Any] = {
        "temperature": body.temperature,
        "presence_penalty": body.presence_penalty,
        "frequency_penalty": body.frequency_penalty,
        "repetition_penalty": body.repetition_penalty,
        "logit_bias": tuple(sorted((body.logit_bias or {}).items())),
    }
    if body.temperature != 0:
        top_k = max(0, body.top_k or 0) or None
        given |= {"top_p": body.top_p, "top_k": top_k, "min_p": body.min_p, "seed": body.seed}
    return Sampling(**{name: value for name, value in given.items() if value is not None})


def _constraint(form: ResponseFormat | None) -> Constraint | None:
    if form is None or form.type == "text":
        return None
    if form.type == "json_object":
        return Constraint("json_schema", '{"type":"object"}')
    field, value = {
        "json_schema": ("json_schema.schema", form.json_schema and form.json_schema.schema),
        "regex": ("regex", form.regex),
        "choice": ("choices", form.choices),
    }[form.type]
    if value is None:
        raise bad_request(f"`response_format.{field}` is missing.", "response_format")
    _check_depth(value, "The schema", "response_format")
    source = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
    if len(source) > _MAX_CONSTRAINT_BYTES:
        raise bad_request(
            f"`response_format.{field}` is over {_MAX_CONSTRAINT_BYTES >> 10} KB.",
            "response_format",
        )
    return Constraint(form.type, source.decode())


def _check_depth(value: object, what: str, param: str) -> None:
    level = [value]
    for _ in range(_MAX_JSON_DEPTH):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            return
    raise bad_request(f"{what} is nested more than {_MAX_JSON_DEPTH} levels deep.", param)


def _messages(bodies: list[MessageBody]) -> tuple[Message, ...]:
    return tuple(_message(body, f"messages[{index}]") for index, body in enumerate(bodies))


def _message(body: MessageBody, param: str) -> Message:
    if body.content is None and body.role != "assistant":
        raise bad_request(f"`{param}` has no content.", f"{param}.content")
    return Message(
        "system" if body.role == "developer" else "tool" if body.role == "function" else body.role,
        _text(body.content, f"{param}.content", "\n"),
        body.name,
        tuple(_tool_call(call, f"{param}.tool_calls") for call in body.tool_calls or ()),
        body.tool_call_id,
    )


def _text(content: str | list[ContentPart] | None, param: str, separator: str) -> str:
    if not isinstance(content, list):
        return content or ""
    texts = []
    for part in content:
        text = {"text": part.text, "refusal": part.refusal}.get(part.type)
        if text is None:
            raise bad_request(
                f"Reame's models read text only, and `{param}` has a part of type "
                f"{part.type[:40]!r} with no text.",
                param,
            )
        texts.append(text)
    return separator.join(texts)


def _tool_call(call: ToolCallBody, param: str) -> ToolCall:
    """Templates want the arguments as an object, where OpenAI sends them as text."""
    try:
        arguments = msgspec.json.decode(call.function.arguments or "{}")
    except (msgspec.DecodeError, RecursionError):
        arguments = call.function.arguments
    _check_depth(arguments, "A tool call", param)
    return ToolCall(call.id, call.function.name, arguments)
