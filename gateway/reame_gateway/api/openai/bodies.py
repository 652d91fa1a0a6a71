"""The request bodies, in OpenAI's spelling. A field that is not listed here is ignored."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

_MAX_MESSAGES = 4096
MAX_INPUTS = 2048

Share = Annotated[float, Meta(ge=0, le=1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Count = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Candidates = Annotated[int, Meta(ge=1, le=128)]
Inputs = Annotated[list[str | int | list[int]], Meta(min_length=1, max_length=MAX_INPUTS)]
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
    function_call: Any = None
    reasoning_content: str | None = None
    # The name that vLLM, Ollama and OpenRouter give it. Some clients put other shapes here.
    reasoning: Any = None


Messages = Annotated[list[MessageBody], Meta(min_length=1, max_length=_MAX_MESSAGES)]


class JsonSchemaBody(Struct):
    schema: dict[str, Any] | None = None
    strict: bool | None = None


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema", "regex", "choice"]
    json_schema: JsonSchemaBody | None = None
    regex: str | None = None
    choices: Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1)] | None = None


class PredictionBody(Struct):
    type: Literal["content"]
    content: str | list[ContentPart]


class FunctionBody(Struct):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,128}\Z")]
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class ToolBody(Struct):
    function: FunctionBody
    type: Literal["function"] = "function"


class NamedTool(Struct, tag="function"):
    function: FunctionCall


class ToolSubset(Struct):
    mode: Literal["auto", "required"]
    tools: Annotated[list[NamedTool], Meta(min_length=1)]


class AllowedTools(Struct, tag="allowed_tools"):
    allowed_tools: ToolSubset


class TemplateOptions(Struct):
    enable_thinking: bool | None = None


class StreamOptions(Struct):
    include_usage: bool | None = None


class Body(Struct, kw_only=True):
    model: Annotated[str, Meta(max_length=256)] | None = None
    cache_salt: Annotated[str, Meta(max_length=256)] | None = None
    user: Any = None


class PromptFields(Body, kw_only=True):
    """Besides its messages, all that goes into a chat's prompt."""

    tools: Annotated[list[ToolBody], Meta(max_length=128)] | None = None
    tool_choice: Literal["none", "auto", "required"] | NamedTool | AllowedTools | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: TemplateOptions | None = None


class WarmBody(PromptFields, kw_only=True):
    prompt: str | None = None
    messages: Messages | None = None


class SessionBody(Body, kw_only=True):
    messages: Annotated[list[MessageBody], Meta(max_length=_MAX_MESSAGES)] | None = None


class EmbeddingBody(Body, kw_only=True):
    input: str | Inputs
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Count | None = None
    truncate: bool | None = None


class GenerationBody(PromptFields, kw_only=True):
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
    n: Candidates | None = None
    best_of: Candidates | None = None
    session_id: str | None = None


class ChatBody(GenerationBody, kw_only=True):
    messages: Messages
    max_completion_tokens: Count | None = None
    logprobs: bool | None = None
    top_logprobs: Likeliest | None = None
    functions: list[Any] | None = None
    audio: Any = None
    modalities: list[Literal["text"]] | None = None
    web_search_options: Any = None


class CompletionBody(GenerationBody, kw_only=True):
    prompt: str | Annotated[list[str | int | list[int]], Meta(min_length=1)]
    echo: bool | None = None
    logprobs: Likeliest | bool | None = None
    suffix: str | None = None
