"""The request bodies, in OpenAI's spelling. A field that is not listed here is ignored."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame_gateway.api.embedder import EmbeddingFields
from reame_gateway.api.fields import (
    MAX_INPUTS,
    MAX_MESSAGES,
    ContentPart,
    Count,
    Int64,
    Likeliest,
    ModelFields,
    Penalty,
    RepetitionPenalty,
    Share,
    Stop,
    Stops,
    Temperature,
    TopK,
)
from reame_gateway.api.tools import MAX_TOOLS, Function, ToolMode

Choices = Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1)]
Candidates = Annotated[int, Meta(ge=1, le=128)]
Inputs = Annotated[list[str | int | list[int]], Meta(min_length=1, max_length=MAX_INPUTS)]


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


Messages = Annotated[list[MessageBody], Meta(min_length=1, max_length=MAX_MESSAGES)]


class JsonSchemaBody(Struct):
    description: str | None = None
    schema: dict[str, Any] | None = None
    strict: bool | None = None


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema", "regex", "choice"]
    json_schema: JsonSchemaBody | None = None
    regex: str | None = None
    choices: Choices | None = None
    schema: dict[str, Any] | None = None


class StructuredOutputs(Struct):
    json: dict[str, Any] | str | None = None
    json_object: bool | None = None
    regex: str | None = None
    choice: Choices | None = None
    grammar: str | None = None
    structural_tag: Any = None


class PredictionBody(Struct):
    type: Literal["content"]
    content: str | list[ContentPart]


class ToolBody(Struct):
    function: Function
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


class Body(ModelFields, kw_only=True):
    user: Any = None


class FormatFields(Body, kw_only=True):
    response_format: ResponseFormat | None = None
    show_schema: bool | None = None
    # As vLLM has them.
    structured_outputs: StructuredOutputs | None = None
    guided_json: dict[str, Any] | str | None = None
    guided_regex: str | None = None
    guided_choice: Choices | None = None
    guided_grammar: str | None = None
    # As llama-server and SGLang have them.
    json_schema: dict[str, Any] | str | None = None
    grammar: str | None = None
    regex: str | None = None
    ebnf: str | None = None


class PromptFields(FormatFields, kw_only=True):
    """Besides its messages, all that goes into a chat's prompt."""

    tools: Annotated[list[ToolBody], Meta(max_length=MAX_TOOLS)] | None = None
    tool_choice: ToolMode | NamedTool | AllowedTools | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: TemplateOptions | None = None


class WarmBody(PromptFields, kw_only=True):
    prompt: str | None = None
    messages: Messages | None = None


class SessionBody(Body, kw_only=True):
    messages: Annotated[list[MessageBody], Meta(max_length=MAX_MESSAGES)] | None = None


class EmbeddingBody(EmbeddingFields, kw_only=True):
    input: str | Inputs
    encoding_format: Literal["float", "base64"] | None = None


class GenerationBody(PromptFields, kw_only=True):
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Count | None = None
    stop: Stop | Stops | None = None
    temperature: Temperature | None = None
    top_p: Share | None = None
    top_k: TopK | None = None
    min_p: Share | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    repetition_penalty: RepetitionPenalty | None = None
    logit_bias: dict[int, Annotated[float, Meta(ge=-100, le=100)]] | None = None
    seed: Int64 | None = None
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
