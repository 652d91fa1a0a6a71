"""Tells whether a token would continue a word of the request's last message.

Extracted values are mostly copied from that message. So where earlier answers disagree, as on a
field's value, the one that this input mentions is the better draft.
"""

import re

from reame.protocol.prompts import ChatPrompt, Prompt, prompt_text
from reame_workers.backends.protocol import Tokenizer

_INPUT_CHARACTERS, _WORD_BYTES = 4096, 24
_NOT_WORD = re.compile(rb"[^a-z0-9\x80-\xff]+")


class InputWords:
    def __init__(self, prompt: Prompt, tokenizer: Tokenizer) -> None:
        text = (
            prompt.messages[-1].content if isinstance(prompt, ChatPrompt) else prompt_text(prompt)
        )
        self._words = b" " + _NOT_WORD.sub(b" ", text[-_INPUT_CHARACTERS:].encode().lower())
        self._tokenizer = tokenizer

    def __call__(self, answer: bytes, token: int) -> bool | None:
        """Whether the answer's last word, with this token, starts a word of the input. Returns None
        for punctuation."""
        piece = self._tokenizer.piece(token).lower()
        if not (letters := piece.removeprefix(b" ")) or _NOT_WORD.search(letters):
            return None
        return b" " + _NOT_WORD.split(answer[-_WORD_BYTES:].lower() + piece)[-1] in self._words
