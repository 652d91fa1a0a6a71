"""The syntax of thinking and of tool calls in a model's text.

Every model is made to call tools in the syntax that Qwen and Hermes models were trained on. A
grammar enforces it exactly, so one small parser can read any model's answer.
"""

from typing import Literal, NamedTuple

THOUGHT_OPEN, THOUGHT_CLOSE = "<think>", "</think>"
CALL_OPEN, CALL_CLOSE = "<tool_call>", "</tool_call>"
TAGS = (THOUGHT_OPEN, THOUGHT_CLOSE, CALL_OPEN, CALL_CLOSE)

# A call is CALL_OPEN, BEFORE_NAME, the name, AFTER_NAME, one line of JSON, and AFTER_ARGUMENTS.
BEFORE_NAME, AFTER_NAME = '\n{"name": "', '", "arguments": '
AFTER_ARGUMENTS = "}\n" + CALL_CLOSE

# `begun` when the template has already opened the thought.
Thought = Literal["never", "optional", "begun"]


class Markup(NamedTuple):
    """What one answer may hold besides its text."""

    thought: Thought = "never"
    calls: Literal["never", "in place of text", "after any text"] = "never"


def format_call(name: str, arguments_json: str) -> str:
    return f"{CALL_OPEN}{BEFORE_NAME}{name}{AFTER_NAME}{arguments_json}{AFTER_ARGUMENTS}"
