"""The tokenizer as answers need it: a control token that is part of their syntax is its text.

The grammar and the reader then see only text, whichever tags a vocabulary has tokens for.
"""

import re
from collections.abc import Iterable

from reame_workers.backends.protocol import Tokenizer


class ReplyTokenizer:
    def __init__(self, tokenizer: Tokenizer, visible: Iterable[str]) -> None:
        """`visible` has the texts of control tokens."""
        self._tokenizer = tokenizer
        self.size, self.leading_token = tokenizer.size, tokenizer.leading_token
        self.end_tokens, self.control_tokens = tokenizer.end_tokens, tokenizer.control_tokens
        self.infill_tokens, self.chat_template = tokenizer.infill_tokens, tokenizer.chat_template
        self.bos_text, self.eos_text = tokenizer.bos_text, tokenizer.eos_text
        texts = sorted(visible, key=len, reverse=True)
        self._pieces = {tokenizer.control_tokens[text].id: text.encode() for text in texts}
        self._visible = re.compile(f"({'|'.join(map(re.escape, texts)) or '(?!)'})")

    def encode(self, text: str, *, parse_control: bool) -> list[int]:
        return self._tokenizer.encode(text, parse_control=parse_control)

    def encode_fragment(self, text: str) -> list[int]:
        tokens = []
        for number, part in enumerate(self._visible.split(text)):
            if number % 2:
                tokens.append(self.control_tokens[part].id)
            elif part:
                tokens += self._tokenizer.encode_fragment(part)
        return tokens

    def piece(self, token: int) -> bytes:
        return self._pieces.get(token) or self._tokenizer.piece(token)
