"""The request bodies, in Ollama's spelling. A field that is not listed here is ignored.

Go's client sends every field, so an empty value means the same as none.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame_gateway.api.embedder import EmbeddingFields
from reame_gateway.api.fields import (
    MAX_INPUTS,
    MAX_MESSAGES,
    Int64,
    Likeliest,
    ModelFields,
    Name,
    Penalty,
    Share,
    Stops,
    TopK,
)
from reame_gateway.api.tools import MAX_TOOLS, Function


class Options(Struct):
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None
    top_p: Share | None = None
    top_k: TopK | None = None
    min_p: Share | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    repeat_penalty: Annotated[float, Meta(ge=0, le=100)] | None = None
    # -1 is a random seed.
    seed: Int64 | None = None
    # Below 1, there is no limit.
    num_predict: Int64 | None = None
    stop: Stops | None = None


class FunctionCall(Struct):
    name: str
    arguments: dict[str, Any] | None = None


class ToolCallBody(Struct):
    function: FunctionCall
    id: str | None = None


class MessageBody(Struct):
    role: str
    content: str | None = None
    thinking: str | None = None
    images: list[Any] | None = None
    tool_calls: list[ToolCallBody] | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None


class ToolBody(Struct):
    function: Function


class GenerationBody(ModelFields, kw_only=True):
    stream: bool | None = None
    format: Literal["", "json"] | dict[str, Any] | None = None
    show_schema: bool | None = None
    options: Options | None = None
    think: bool | str | None = None
    logprobs: bool | None = None
    top_logprobs: Likeliest | None = None
    keep_alive: float | str | None = None


class ChatBody(GenerationBody, kw_only=True):
    messages: Annotated[list[MessageBody], Meta(max_length=MAX_MESSAGES)] | None = None
    tools: Annotated[list[ToolBody], Meta(max_length=MAX_TOOLS)] | None = None


class GenerateBody(GenerationBody, kw_only=True):
    prompt: str | None = None
    suffix: str | None = None
    system: str | None = None
    raw: bool | None = None
    template: str | None = None
    context: list[int] | None = None
    images: list[Any] | None = None


class EmbedBody(EmbeddingFields, kw_only=True):
    input: str | Annotated[list[str], Meta(max_length=MAX_INPUTS)] | None = None


class EmbeddingsBody(EmbeddingFields, kw_only=True):
    prompt: str | None = None


class ModelBody(Struct):
    model: Name | None = None
    # What `model` used to be called.
    name: Name | None = None
