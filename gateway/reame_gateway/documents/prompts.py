"""Puts passages into a chat so that its prompt starts like earlier ones, and names their files."""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from reame.protocol.prompts import Message
from reame_gateway.documents.passages import Passage

INSTRUCTIONS = (
    "Answer the user's question from the passages of their documents, briefly and in the language "
    "of the question. If the passages do not have the answer, say so."
)
_NO_PASSAGE = "No passage of the documents matches the next message."
_SOURCES, _NO_SOURCE = "\n\nSources: ", "none of the files"
_SOURCES_LINE = re.compile(rf"{_SOURCES}[^\n]*\s*\Z")
# A chat keeps its passages for this many questions, during which each prompt extends the last.
_QUESTIONS_IN_A_ROW = 4


def questions_with_passages(messages: Sequence[Message]) -> list[int]:
    """The places of the latest user messages. The oldest are dropped together, and not one at each
    turn, since the prompt must be read again from the first that goes."""
    questions = [at for at, message in enumerate(messages) if message.role == "user"]
    start = (len(questions) - 1) // _QUESTIONS_IN_A_ROW * _QUESTIONS_IN_A_ROW
    return questions[max(0, start - 1) :]


def with_passages(
    messages: Sequence[Message], found: Mapping[int, Sequence[Passage]]
) -> tuple[Message, ...]:
    """Puts each passage once, before the first message for which it was found.

    They stand in the folder's order, and not by rank, so the same passages always make the same
    prefix. They are a message of their own, so that the semantic cache compares only questions.
    """
    result = [Message("system", INSTRUCTIONS)]
    shown: set[Passage] = set()
    for at, message in enumerate(messages):
        if new := sorted(set(found.get(at, ())) - shown):
            result.append(passages_message(new))
            shown.update(new)
        elif at in found and not shown:
            result.append(Message("user", _NO_PASSAGE))
        if message.role == "assistant":
            # The model did not write that line, and must not learn to.
            message = replace(message, content=_SOURCES_LINE.sub("", message.content))
        result.append(message)
    return tuple(result)


def passages_message(passages: Iterable[Passage]) -> Message:
    return Message("user", "\n\n".join(passage.titled_text for passage in passages))


def sources_line(passages: Iterable[Passage]) -> str:
    return _SOURCES + (", ".join(dict.fromkeys(each.file for each in passages)) or _NO_SOURCE)
