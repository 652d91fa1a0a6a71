"""The request bodies, in Anthropic's spelling. A field that is not listed here is ignored."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame_gateway.api.fields import MAX_MESSAGES, ModelFields, Share, Stops, Temperature, TopK
from reame_gateway.api.tools import MAX_TOOLS, ToolName


class Source(Struct):
    type: str
    data: str | None = None


class ContentBlock(Struct):
    """Each `type` uses only some of the fields."""

    type: str
    text: str | None = None
    thinking: str = ""
    # A document's.
    source: Source | str | None = None
    title: str | None = None
    context: str | None = None
    # A tool call's.
    id: str = ""
    name: str = ""
    input: Any = None
    # A tool result's.
    tool_use_id: str = ""
    content: "str | list[ContentBlock] | None" = None
    is_error: bool | None = None


class MessageBody(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[ContentBlock]


class ToolBody(Struct):
    name: ToolName | None = None
    type: str | None = None
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    strict: bool | None = None


class ToolChoice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class Thinking(Struct):
    type: str


class OutputFormat(Struct):
    type: Literal["json_schema"]
    schema: dict[str, Any]


class OutputConfig(Struct):
    format: OutputFormat | None = None


class PromptBody(ModelFields, kw_only=True):
    """All that decides a prompt's tokens."""

    messages: Annotated[list[MessageBody], Meta(min_length=1, max_length=MAX_MESSAGES)]
    system: str | list[ContentBlock] | None = None
    tools: Annotated[list[ToolBody], Meta(max_length=MAX_TOOLS)] | None = None
    tool_choice: ToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    # What `output_config.format` was called while it was in beta.
    output_format: OutputFormat | None = None
    show_schema: bool | None = None
    mcp_servers: Any = None
    container: Any = None


class MessagesBody(PromptBody, kw_only=True):
    max_tokens: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    stream: bool | None = None
    stop_sequences: Stops | None = None
    temperature: Temperature | None = None
    top_p: Share | None = None
    top_k: TopK | None = None
