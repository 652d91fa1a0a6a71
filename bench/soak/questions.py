"""What the clients ask. Many questions come again, so that every cache is used."""

import random
import string
from collections import deque
from typing import NamedTuple

from bench.client import Json

SCHEMA = {
    "type": "object",
    "properties": {"word": {"type": "string", "maxLength": 8}, "size": {"enum": ["S", "L"]}},
    "required": ["word", "size"],
    "additionalProperties": False,
}

# Together they overflow a worker's KV pool, so that they come back from disk or from a peer.
_SYSTEM_PROMPTS = 48
_REPEATED_SHARE, _SCHEMA_SHARE = 0.6, 0.1
_REMEMBERED = 500


class Question(NamedTuple):
    # The system prompt, and then the user's and the assistant's messages in turn.
    texts: tuple[str, ...]
    max_tokens: int = 6
    has_schema: bool = False
    # Whether the texts are one prompt, without the chat template.
    is_raw: bool = False
    # Sampling fields that only OpenAI's chat has.
    options: tuple[tuple[str, float], ...] = ()

    @property
    def messages(self) -> list[Json]:
        roles = ["system", *["user", "assistant"] * len(self.texts)]
        return [{"role": r, "content": text} for r, text in zip(roles, self.texts, strict=False)]

    def followed_by(self, *texts: str) -> "Question":
        return self._replace(texts=(*self.texts, *texts))


def words(chance: random.Random, count: int) -> str:
    return " ".join("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(count))


def new_question(chance: random.Random) -> Question:
    system = words(random.Random(chance.randrange(_SYSTEM_PROMPTS)), 16)
    return Question((system, words(chance, 2)), chance.choice((4, 4, 6, 6, 8, 24)))


class Questions:
    def __init__(self) -> None:
        self._recent: deque[Question] = deque(maxlen=_REMEMBERED)

    def draw(self, chance: random.Random) -> Question:
        """A repeat is most often of the very latest, which may still be in flight."""
        if self._recent and chance.random() < _REPEATED_SHARE:
            return self._recent[int(len(self._recent) * chance.random() ** 4)]
        question = new_question(chance)
        if chance.random() < _SCHEMA_SHARE:
            question = question._replace(has_schema=True, max_tokens=48)
        self._recent.appendleft(question)
        return question
