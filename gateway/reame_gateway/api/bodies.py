"""The request bodies, in OpenAI's spelling. A field that is not listed here is ignored."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Share = Annotated[float, Meta(ge=0, le=1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Count = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Likeliest = Annotated[int, Meta(ge=0, le=20)]
Stop = Annotated[str, Meta(max_length=1024)]


class ContentPart(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None


class FunctionCall(Struct):
    name: str
    arguments: str = "{}"


class ToolCallBody(Struct):
    function: FunctionCall
    id: str = ""


class MessageBody(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None
    name: str | None = None
    tool_calls: list[ToolCallBody] | None = None
    tool_call_id: str | None = None


Messages = Annotated[list[MessageBody], Meta(min_length=1, max_length=4096)]


class JsonSchemaBody(Struct):
    schema: dict[str, Any] | None = None


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema", "regex", "choice"]
    json_schema: JsonSchemaBody | None = None
    regex: str | None = None
    choices: Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1)] | None = None


class PredictionBody(Struct):
    type: Literal["content"]
    content: str | list[ContentPart]


class StreamOptions(Struct):
    include_usage: bool | None = None


class Body(Struct, kw_only=True):
    model: Annotated[str, Meta(max_length=256)] | None = None
    cache_salt: Annotated[str, Meta(max_length=256)] | None = None


class WarmBody(Body, kw_only=True):
    prompt: str | None = None
    messages: Messages | None = None


class GenerationBody(Body, kw_only=True):
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Count | None = None
    stop: Stop | Annotated[list[Stop], Meta(max_length=64)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Share | None = None
    # 0 and -1 both mean "off", as in other servers.
    top_k: Annotated[int, Meta(ge=-1, le=2**31 - 1)] | None = None
    min_p: Share | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    repetition_penalty: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    logit_bias: dict[int, Annotated[float, Meta(ge=-100, le=100)]] | None = None
    seed: Int64 | None = None
    response_format: ResponseFormat | None = None
    prediction: PredictionBody | None = None
    n: Count | None = None
    best_of: Count | None = None
    session_id: str | None = None


class ChatBody(GenerationBody, kw_only=True):
    messages: Messages
    max_completion_tokens: Count | None = None
    logprobs: bool | None = None
    top_logprobs: Likeliest | None = None
    tools: list[Any] | None = None
    tool_choice: Any = None
    functions: list[Any] | None = None
    modalities: list[Literal["text"]] | None = None
    web_search_options: Any = None


class CompletionBody(GenerationBody, kw_only=True):
    prompt: str | list[Any]
    echo: bool | None = None
    logprobs: Likeliest | bool | None = None
    suffix: str | None = None
