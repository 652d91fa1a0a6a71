"""Answers in OpenAI's shapes."""

import time
from collections import Counter

from reame.protocol.events import CallPiece, Finished, FinishReason, Text
from reame_gateway.api.dialect import provenance
from reame_gateway.api.logprobs import spelling, write_logprobs
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Answer, Request

_NOTHING = Text("")


def usage(end: Finished) -> Json:
    return {
        "prompt_tokens": end.prompt_tokens,
        "completion_tokens": end.completion_tokens,
        "total_tokens": end.prompt_tokens + end.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": end.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": end.reasoning_tokens},
    }


class CompletionReply:
    """Words one reply of /v1/completions, whole or in chunks."""

    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, request: Request, choices: int, model: str) -> None:
        self._head = {"id": self.id_for(request), "created": int(time.time()), "model": model}
        self._request = request
        self._choices = choices
        self._text_offsets: Counter[int] = Counter()

    @classmethod
    def id_for(cls, request: Request) -> str:
        return f"{cls.id_prefix}-{request.id}"

    def whole(self, answer: Answer) -> Json:
        choices = [
            self._choice(self._message(text), text, reason)
            for text, reason in zip(answer.texts, answer.end.reasons, strict=True)
        ]
        reply = {**self._head, "object": self.whole_object, "choices": choices}
        return reply | {"usage": usage(answer.end)} | provenance(answer.end)

    def opening(self) -> list[Json]:
        return [self.chunk()]

    def chunk(self, text: Text = _NOTHING, reason: FinishReason | None = None) -> Json:
        choices = [self._choice(self._delta(text), text, reason)]
        return {**self._head, "object": self.chunk_object, "choices": choices}

    def closing(self, end: Finished) -> list[Json]:
        return [
            self.chunk(Text(choice=choice), reason) | provenance(end)
            for choice, reason in enumerate(end.reasons)
        ]

    def usage_chunk(self, end: Finished) -> Json:
        return {**self.chunk(), "choices": [], "usage": usage(end), **provenance(end)}

    def _choice(self, content: Json, text: Text, reason: FinishReason | None) -> Json:
        logprobs = self._logprobs(text) if text.logprobs else None
        return {"index": text.choice, **content, "logprobs": logprobs, "finish_reason": reason}

    def _message(self, text: Text) -> Json:
        return {"text": text.text}

    def _delta(self, text: Text) -> Json:
        return {"text": text.text}

    def _logprobs(self, text: Text) -> Json:
        tokens, offsets = text.logprobs, []
        for token in tokens:
            offsets.append(self._text_offsets[text.choice])
            characters_begun = sum(byte & 0xC0 != 0x80 for byte in token.piece)
            self._text_offsets[text.choice] += characters_begun
        return {
            "tokens": list(map(spelling, tokens)),
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": [
                {spelling(t): t.logprob for t in (*each.likeliest, each)} for each in tokens
            ],
            "text_offset": offsets,
        }


class ChatReply(CompletionReply):
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> list[Json]:
        delta = {"delta": {"role": "assistant", "content": ""}}
        return [
            {**self.chunk(), "choices": [self._choice(delta, Text(choice=choice), None)]}
            for choice in range(self._choices)
        ]

    def _message(self, text: Text) -> Json:
        content = text.text or (None if text.calls else "")
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if text.reasoning:
            message["reasoning_content"] = text.reasoning
        if text.calls:
            message["tool_calls"] = [self._call(text.choice, call) for call in text.calls]
        return {"message": message}

    def _delta(self, text: Text) -> Json:
        calls = [{"index": call.index, **self._call(text.choice, call)} for call in text.calls]
        parts = {"reasoning_content": text.reasoning, "content": text.text, "tool_calls": calls}
        return {"delta": {name: part for name, part in parts.items() if part}}

    def _call(self, choice: int, call: CallPiece) -> Json:
        if not call.name:
            return {"function": {"arguments": call.arguments}}
        function = {"name": call.name, "arguments": call.arguments}
        call_id = self._request.call_id(choice, call.index)
        return {"id": call_id, "type": "function", "function": function}

    def _logprobs(self, text: Text) -> Json:
        return {"content": write_logprobs(text.logprobs), "refusal": None}
