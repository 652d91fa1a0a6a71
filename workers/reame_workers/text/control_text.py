"""Prevents text that a user wrote from being tokenized as a control token.

Tokenizing each message separately would change the tokens at its edges. Instead, such text is
replaced by a placeholder, the template is rendered, and the text is restored after the template's
own control tokens have been split off.
"""

import itertools
import re
import secrets
from collections.abc import Iterable
from typing import Any

from reame_workers.backends.protocol import Tokenizer

# The characters that C's isspace accepts, which are those that llama.cpp strips.
_SPACE = " \t\n\v\f\r"


class ControlText:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._texts = {token.id: text for text, token in tokenizer.control_tokens.items()}
        self._control = re.compile(f"({_any_of(self._texts.values()) or '(?!)'})")
        # Digits and private-use characters pass unchanged through a template's filters.
        self._mark = f"\ue000{secrets.randbits(96)}\ue001"
        self._placeholder = re.compile(rf"{self._mark}(\d+)\ue002")

    def hide(self, value: Any) -> Any:
        """Swaps control text for placeholders in every string of a JSON-like value."""
        match value:
            case str():
                tokens = self._tokenizer.control_tokens
                return self._control.sub(lambda m: f"{self._mark}{tokens[m[0]].id}\ue002", value)
            case dict():
                return {self.hide(key): self.hide(item) for key, item in value.items()}
            case list() | tuple():
                return [self.hide(item) for item in value]
            case _:
                return value

    def encode(self, rendered: str) -> list[int]:
        """Tokenizes a rendered template, with hidden text restored as plain text."""
        if self._mark not in rendered:
            return self._tokenizer.encode(rendered, parse_control=True)
        parts = self._control.split(rendered)
        controls = [self._tokenizer.control_tokens[text] for text in parts[1::2]]
        tokens: list[int] = []
        for before, run, after in zip(
            [None, *controls], parts[::2], [*controls, None], strict=True
        ):
            text = self._placeholder.sub(lambda m: self._texts[int(m[1])], run)
            if before and before.strips_right:
                text = text.lstrip(_SPACE)
            if after and after.strips_left:
                text = text.rstrip(_SPACE)
            tokens += self._tokenizer.encode(text, parse_control=False)
            if after:
                tokens.append(after.id)
        return tokens


def _any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of `texts`, shaped as a trie: some models have thousands."""
    ordered = sorted(texts)
    branches = [
        re.escape(first) + _any_of(text[1:] for text in group)
        for first, group in itertools.groupby(filter(None, ordered), key=lambda text: text[0])
    ]
    if branches and "" in ordered:
        branches.append("")
    return f"(?:{'|'.join(branches)})" if len(branches) > 1 else "".join(branches)
