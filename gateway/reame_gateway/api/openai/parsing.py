"""Turns request bodies into jobs, and refuses what cannot be honoured."""

import msgspec

from reame.errors import bad_request
from reame.protocol.jobs import Generate, Prefill, Sampling
from reame.protocol.prompts import ChatPrompt, Message, Prompt, TextPrompt, TokenPrompt
from reame_gateway.api.fields import MAX_INPUTS, UNSUPPORTED, refuse, text_of
from reame_gateway.api.openai.bodies import (
    ChatBody,
    CompletionBody,
    GenerationBody,
    MessageBody,
    PromptFields,
    WarmBody,
)
from reame_gateway.api.openai.output_format import constraint_of
from reame_gateway.api.openai.tool_parsing import tool_call, toolbox
from reame_gateway.api.sampling import sampling_of, stops_of, thinks_at

# OpenAI's default for /v1/completions. Chat has none.
_COMPLETION_MAX_TOKENS = 16


def chat_job(body: ChatBody) -> Generate:
    if body.functions:
        raise bad_request("`functions` is deprecated: use `tools`.", "functions", UNSUPPORTED)
    refuse(audio=body.audio, web_search_options=body.web_search_options is not None)
    if body.top_logprobs and not body.logprobs:
        raise bad_request("`top_logprobs` needs `logprobs` to be true.", "top_logprobs")
    return msgspec.structs.replace(
        _job(body, _chat(body, body.messages)),
        max_tokens=body.max_completion_tokens or body.max_tokens,
        logprobs=(body.top_logprobs or 0) if body.logprobs else None,
    )


def completion_jobs(body: CompletionBody) -> list[Generate]:
    """One for each prompt."""
    refuse(" on /v1/completions", session_id=body.session_id, tools=body.tools)
    logprobs = None if body.logprobs is None or body.logprobs is False else int(body.logprobs)
    prompts = _prompts(body)
    if logprobs is not None or not all(isinstance(prompt, TextPrompt) for prompt in prompts):
        refuse(" with `logprobs` or token ids", echo=body.echo)
    max_tokens = body.max_tokens or _COMPLETION_MAX_TOKENS
    job = msgspec.structs.replace(_job(body, prompts[0]), max_tokens=max_tokens, logprobs=logprobs)
    return [msgspec.structs.replace(job, prompt=prompt) for prompt in prompts]


def prefill_job(body: WarmBody) -> Prefill:
    if (body.prompt is None) == (body.messages is None):
        raise bad_request("Give either `prompt` or `messages`.", "prompt")
    prompt = _chat(body, body.messages) if body.messages else TextPrompt(body.prompt or "")
    return Prefill(prompt, body.cache_salt or "", constraint=constraint_of(body))


def messages(bodies: list[MessageBody]) -> tuple[Message, ...]:
    return tuple(_message(body, f"messages[{index}]") for index, body in enumerate(bodies))


def _chat(body: PromptFields, bodies: list[MessageBody]) -> ChatPrompt:
    return ChatPrompt(messages(bodies), toolbox(body), _thinking(body))


def _prompts(body: CompletionBody) -> list[Prompt]:
    suffix = body.suffix or ""
    given = [body.prompt] if isinstance(body.prompt, str) else body.prompt
    ids = [each for each in given if isinstance(each, int)]
    if len(ids) == len(given):
        return [TokenPrompt(tuple(ids), suffix)]
    if ids:
        raise bad_request("`prompt` mixes token ids with whole prompts.", "prompt")
    if len(given) > MAX_INPUTS:
        raise bad_request(f"`prompt` has more than {MAX_INPUTS} prompts.", "prompt")
    return [
        TokenPrompt(tuple(each), suffix)
        if isinstance(each, list)
        else TextPrompt(str(each), suffix)
        for each in given
    ]


def _thinking(body: PromptFields) -> bool | None:
    if body.reasoning_effort:
        return thinks_at(body.reasoning_effort)
    return body.chat_template_kwargs.enable_thinking if body.chat_template_kwargs else None


def _job(body: GenerationBody, prompt: Prompt) -> Generate:
    """With the fields that chat and completions share."""
    choices = body.n or 1
    if (candidates := body.best_of or choices) < choices:
        raise bad_request("`best_of` must be at least `n`.", "best_of")
    return Generate(
        prompt,
        _sampling(body, voting=candidates > choices),
        stop=stops_of(body.stop),
        constraint=constraint_of(body),
        choices=choices,
        candidates=candidates,
        streamed=bool(body.stream),
        prediction=text_of(body.prediction.content, "prediction", "") if body.prediction else "",
        salt=body.cache_salt or "",
    )


def _sampling(body: GenerationBody, *, voting: bool) -> Sampling:
    return sampling_of(
        voting=voting,
        temperature=body.temperature,
        top_p=body.top_p,
        top_k=body.top_k,
        min_p=body.min_p,
        presence_penalty=body.presence_penalty,
        frequency_penalty=body.frequency_penalty,
        repetition_penalty=body.repetition_penalty,
        logit_bias=tuple(sorted((body.logit_bias or {}).items())),
        seed=body.seed,
    )


def _message(body: MessageBody, param: str) -> Message:
    if body.function_call:
        raise bad_request(
            f"`{param}.function_call` is deprecated: use `tool_calls`.", param, UNSUPPORTED
        )
    if body.content is None and body.role != "assistant":
        raise bad_request(f"`{param}` has no content.", f"{param}.content")
    return Message(
        "system" if body.role == "developer" else "tool" if body.role == "function" else body.role,
        text_of(body.content, f"{param}.content"),
        body.name,
        tuple(tool_call(call, f"{param}.tool_calls") for call in body.tool_calls or ()),
        body.tool_call_id,
        body.reasoning_content or (body.reasoning if isinstance(body.reasoning, str) else ""),
    )
