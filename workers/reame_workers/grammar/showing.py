"""Puts a chat's schema into its messages. A grammar only holds the model to a form: to know what
each key means, the model has to read it."""

import functools
import json
import re

from msgspec.structs import replace

from reame.protocol.jobs import Score, TextJob
from reame.protocol.prompts import ChatPrompt, Message
from reame_workers.grammar.schema.outline import Outline, outline

_CACHED_OUTLINES = 64


def with_schema_shown(job: TextJob, default: bool) -> TextJob:
    """`job` itself if there is nothing to add. `default` holds unless its constraint says."""
    chat, constraint = job.prompt, None if isinstance(job, Score) else job.constraint
    if not isinstance(chat, ChatPrompt) or not constraint:
        return job
    if constraint.kind != "json_schema" or not constraint.is_shown(default):
        return job
    text, terms = _outline(constraint.source)
    written = _words("\n".join(each.content for each in chat.messages if each.role != "assistant"))
    if all(_is_among(term, written) for term in terms):
        return job
    return replace(job, prompt=replace(chat, messages=_with_text(list(chat.messages), text)))


@functools.lru_cache(_CACHED_OUTLINES)
def _outline(source: str) -> Outline:
    try:
        return outline(json.loads(source))
    except (ValueError, RecursionError):  # The grammar's compiler will report it.
        return Outline("", [])


def _is_among(term: str, words: str) -> bool:
    """As it is, or as a prompt that holds the schema's JSON spells it."""
    spellings = (term, json.dumps(term))
    return any(_words(each) in words or _words(each).isspace() for each in spellings)


def _words(text: str) -> str:
    """Without case, punctuation and escaped line breaks, and with a space around each word."""
    words = re.findall(r"[^\W_]+", re.sub(r"\\[nrt]", " ", text.casefold()))
    return f" {' '.join(words)} "


def _with_text(messages: list[Message], text: str) -> tuple[Message, ...]:
    """Adds it where the most KV is reused. That is the end of the system prompt, which all such
    requests share, unless the chat began in prose: then its history has been read without it."""
    answers = (each.content for each in messages if each.role == "assistant")
    first_answer = next(filter(None, map(str.strip, answers)), "{")
    system_count = next((n for n, it in enumerate(messages) if it.role != "system"), len(messages))
    if not first_answer.startswith(("{", "[")) and messages[-1].role == "user":
        index = len(messages) - 1
    elif system_count:
        index = system_count - 1
    else:
        return (Message("system", text), *messages)
    messages[index] = replace(messages[index], content=f"{messages[index].content}\n\n{text}")
    return tuple(messages)
