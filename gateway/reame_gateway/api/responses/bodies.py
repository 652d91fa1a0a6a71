"""The request body of `/v1/responses`. A field that is not listed here is ignored."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame_gateway.api.fields import (
    MAX_MESSAGES,
    ContentPart,
    Count,
    Likeliest,
    Metadata,
    ModelFields,
    Share,
    Temperature,
)
from reame_gateway.api.tools import MAX_TOOLS, ToolMode, ToolName


class Item(Struct):
    """Each `type` uses only some of the fields. A message and a reference may leave it out."""

    type: str | None = None
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: str | list[ContentPart] | None = None
    summary: list[ContentPart] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    output: str | list[ContentPart] | None = None


class ToolBody(Struct):
    type: str
    name: ToolName | None = None
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class NamedTool(Struct, tag="function"):
    name: str


class AllowedTools(Struct, tag="allowed_tools"):
    tools: Annotated[list[NamedTool], Meta(min_length=1)]
    mode: Literal["auto", "required"] = "auto"


class Format(Struct, omit_defaults=True):
    type: Literal["text", "json_object", "json_schema"]
    name: str | None = None
    description: str | None = None
    schema: dict[str, Any] | None = None
    strict: bool | None = None


class TextOptions(Struct):
    format: Format | None = None


class Reasoning(Struct):
    effort: str | None = None
    summary: str | None = None


class ResponseBody(ModelFields, kw_only=True):
    input: str | Annotated[list[Item], Meta(max_length=MAX_MESSAGES)] | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    metadata: Metadata | None = None
    stream: bool | None = None
    max_output_tokens: Count | None = None
    temperature: Temperature | None = None
    top_p: Share | None = None
    text: TextOptions | None = None
    show_schema: bool | None = None
    reasoning: Reasoning | None = None
    tools: Annotated[list[ToolBody], Meta(max_length=MAX_TOOLS)] | None = None
    tool_choice: ToolMode | NamedTool | AllowedTools | None = None
    parallel_tool_calls: bool | None = None
    include: list[str] | None = None
    top_logprobs: Likeliest | None = None
    background: bool | None = None
    conversation: Any = None
    prompt: Any = None

    @property
    def format(self) -> Format:
        return (self.text and self.text.format) or Format("text")
