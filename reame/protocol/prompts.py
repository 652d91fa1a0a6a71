"""What a model reads: a chat, plain text, or token ids."""

from typing import Any, Literal

from msgspec import Struct


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: Any


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    # What an assistant thought before this message. Only some templates show it to the model.
    reasoning: str = ""


class Tool(Struct, frozen=True, omit_defaults=True):
    name: str
    # A schema, as JSON.
    parameters: str
    description: str = ""
    strict: bool = False


class Toolbox(Struct, frozen=True, omit_defaults=True):
    tools: tuple[Tool, ...]
    required: bool = False
    # If any are named, only they may be called. The prompt still shows all, and so stays cached.
    only: tuple[str, ...] = ()
    several: bool = True

    @property
    def callable(self) -> list[Tool]:
        return [tool for tool in self.tools if tool.name in self.only or not self.only]


class ChatPrompt(Struct, frozen=True):
    messages: tuple[Message, ...]
    toolbox: Toolbox | None = None
    # Whether a reasoning model should think first. None leaves it to the model's template.
    thinking: bool | None = None
    # Whether the last message is the start of the answer, which the model writes on as free text.
    continues: bool = False


class TextPrompt(Struct, frozen=True):
    text: str
    # The text after the cursor, for a model that can fill in the middle.
    suffix: str = ""
    # Whether the text stays text where it spells a control token.
    literal: bool = False


class TokenPrompt(Struct, frozen=True):
    ids: tuple[int, ...]
    suffix: str = ""


Prompt = ChatPrompt | TextPrompt | TokenPrompt


def prompt_text(prompt: Prompt) -> str:
    """A stand-in for the tokens: two prompts whose texts start alike have tokens that do."""
    match prompt:
        case TextPrompt(text):
            return text
        case TokenPrompt(ids):
            return "".join(f"{token:x} " for token in ids)
        case ChatPrompt(messages, toolbox):
            tools = toolbox.tools if toolbox else ()
            return "".join(
                [
                    *(f"{tool.name}\0{tool.description}\0{tool.parameters}" for tool in tools),
                    *(f"{message.role}\0{message.content}\0" for message in messages),
                ]
            )


def toolbox_of(prompt: Prompt) -> Toolbox | None:
    return prompt.toolbox if isinstance(prompt, ChatPrompt) else None
