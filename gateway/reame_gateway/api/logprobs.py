"""Tokens with their logprobs, in the shape that OpenAI's and Ollama's APIs share."""

from collections.abc import Iterable

from reame.protocol.events import TokenLogprob
from reame_gateway.message_json import Json


def write_logprobs(tokens: Iterable[TokenLogprob]) -> list[Json]:
    return [
        {**_describe(token), "top_logprobs": list(map(_describe, token.likeliest))}
        for token in tokens
    ]


def spelling(token: TokenLogprob) -> str:
    return token.piece.decode(errors="backslashreplace")


def _describe(token: TokenLogprob) -> Json:
    return {"token": spelling(token), "logprob": token.logprob, "bytes": list(token.piece)}
