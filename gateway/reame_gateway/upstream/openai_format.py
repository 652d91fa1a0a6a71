"""The client's side of OpenAI's API: a job as a request, and the reply as an answer."""

import msgspec
from msgspec import Struct

from reame.protocol.events import CallPiece, Finished, FinishReason, Text, TokenLogprob
from reame.protocol.jobs import Constraint, Generate
from reame.protocol.prompts import ChatPrompt, Prompt, TokenPrompt, Toolbox
from reame_gateway.message_json import Json, present, write_message
from reame_gateway.upstream.protocol import Reply
from reame_gateway.upstream.standard_job import UNUSED_EXTRAS


def write_request(job: Generate) -> Json:
    """Only what the caller set, since OpenAI refuses the fields that it does not know."""
    sampling = msgspec.to_builtins(job.sampling).items()
    body: Json = {name: value for name, value in sampling if value != UNUSED_EXTRAS.get(name)}
    body |= {
        "max_tokens": job.max_tokens,
        "stop": job.stop or None,
        "n": job.choices if job.choices > 1 else None,
        "logprobs": job.logprobs,
    }
    if job.constraint:
        body |= _format_fields(job.constraint)
    if isinstance(job.prompt, ChatPrompt) and job.logprobs is not None:
        body |= {"logprobs": True, "top_logprobs": job.logprobs}
    return present(body) | write_prompt(job.prompt)


def write_prompt(prompt: Prompt) -> Json:
    if not isinstance(prompt, ChatPrompt):
        source = prompt.ids if isinstance(prompt, TokenPrompt) else prompt.text
        return present({"prompt": source, "suffix": prompt.suffix or None})
    fields = {
        "messages": list(map(write_message, prompt.messages)),
        "reasoning_effort": "none" if prompt.thinking is False else None,
    }
    return present(fields | (_tools(prompt.toolbox) if prompt.toolbox else {}))


def _format_fields(constraint: Constraint) -> Json:
    if constraint.kind == "grammar":
        return {"grammar": constraint.source}
    shown = None if constraint.shown is msgspec.UNSET else constraint.shown
    return {"response_format": _response_format(constraint), "show_schema": shown}


def _response_format(constraint: Constraint) -> Json:
    if constraint.kind == "regex":
        return {"type": "regex", "regex": constraint.source}
    value = msgspec.json.decode(constraint.source)
    if constraint.kind == "choice":
        return {"type": "choice", "choices": value}
    if value == {"type": "object"}:
        return {"type": "json_object"}
    named = {"name": "answer", "schema": value, "strict": constraint.strict or None}
    return {"type": "json_schema", "json_schema": present(named)}


def _tools(toolbox: Toolbox) -> Json:
    functions = [
        {**msgspec.to_builtins(tool), "parameters": msgspec.json.decode(tool.parameters)}
        for tool in toolbox.callable
    ]
    return {
        "tools": [{"type": "function", "function": function} for function in functions],
        "tool_choice": "required" if toolbox.required else None,
        "parallel_tool_calls": None if toolbox.several else False,
    }


class _Function(Struct):
    name: str
    arguments: str


class _Call(Struct):
    function: _Function


class _Message(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None


class _Token(Struct):
    token: str
    logprob: float
    piece: list[int] | None = msgspec.field(name="bytes", default=None)
    top_logprobs: list["_Token"] | None = None

    def read(self) -> TokenLogprob:
        piece = self.token.encode() if self.piece is None else bytes(self.piece)
        return TokenLogprob(piece, self.logprob, tuple(t.read() for t in self.top_logprobs or ()))


class _Logprobs(Struct):
    """Chat fills in the first field, and /v1/completions the others."""

    content: list[_Token] | None = None
    tokens: list[str] = []
    token_logprobs: list[float] = []
    top_logprobs: list[dict[str, float]] | None = None

    def read(self) -> tuple[TokenLogprob, ...]:
        rivals = self.top_logprobs or [{}] * len(self.tokens)
        tokens = self.content or [
            _Token(token, logprob, None, [_Token(*rival) for rival in top.items()])
            for token, logprob, top in zip(self.tokens, self.token_logprobs, rivals, strict=True)
        ]
        return tuple(token.read() for token in tokens)


class _Choice(Struct):
    message: _Message | None = None
    text: str | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Reply(Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


def read_reply(data: bytes, job: Generate) -> Reply:
    """Raises ValueError unless it holds the answers that were asked for, and not all blank."""
    reply = msgspec.json.decode(data, type=_Reply)
    texts = tuple(_text(number, choice) for number, choice in enumerate(reply.choices))
    if len(texts) != job.choices or not any(text.text.strip() or text.calls for text in texts):
        raise ValueError("no answer")
    if any(choice.finish_reason == "content_filter" for choice in reply.choices):
        raise ValueError("the answer was withheld")
    usage = reply.usage or _Usage()
    return texts, Finished(
        tuple(map(_reason, reply.choices, texts)),
        usage.prompt_tokens,
        (usage.prompt_tokens_details or _Details()).cached_tokens or 0,
        usage.completion_tokens,
        (usage.completion_tokens_details or _Details()).reasoning_tokens or 0,
    )


def _text(number: int, choice: _Choice) -> Text:
    message = choice.message or _Message(choice.text)
    calls = (
        CallPiece(index, call.function.name, call.function.arguments)
        for index, call in enumerate(message.tool_calls or ())
    )
    logprobs = choice.logprobs.read() if choice.logprobs else ()
    reasoning = message.reasoning_content or ""
    return Text(message.content or "", logprobs, reasoning, tuple(calls), number)


def _reason(choice: _Choice, text: Text) -> FinishReason:
    return "length" if choice.finish_reason == "length" else "tool_calls" if text.calls else "stop"
