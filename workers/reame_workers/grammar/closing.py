"""Finds a short way to end unfinished JSON validly, for when the token limit nears."""

import functools
from collections import Counter

import llguidance

from reame_workers.grammar.repeats import adds_a_repeat

# A longer closing is not looked for, so an answer with more tokens left than this costs nothing.
MAX_CLOSING_TOKENS = 512
# A value that has not ended by then has a pattern that bytes in turn will not match.
_MAX_VALUE_BYTES = 80
_CACHED_TEXTS = 1024
_BRACKETS = b"}]"
# What ends a string or leads to the next value comes first, and then the shortest values.
_PREFERRED = b'",[0@.nf{1a'
_BY_PREFERENCE = bytes(dict.fromkeys([*_PREFERRED, *range(0x20, 0x100)]))
# The other bytes have their first turn when each of those has had a few.
_LATER = {byte: 0 if byte in _PREFERRED else 3 for byte in _BY_PREFERENCE}


class Closer:
    """It asks the grammar alone, so the same answer so far always gets the same closing."""

    def __init__(self, vocabulary: llguidance.LLTokenizer) -> None:
        # The same few keys and brackets come up again and again.
        self._tokens = functools.lru_cache(_CACHED_TEXTS)(vocabulary.tokenize_bytes)
        tokens = {byte: vocabulary.tokenize_bytes(bytes([byte])) for byte in _BY_PREFERENCE}
        self._token_of = {byte: found[0] for byte, found in tokens.items() if len(found) == 1}

    def closing(self, state: llguidance.LLMatcher) -> list[int] | None:
        """The tokens that end the answer, or None if none were found."""
        text = self._closing_text(state.deep_copy())
        tokens = None if text is None else self._tokens(text)
        return tokens if tokens is not None and ends_with(state, tokens) else None

    def _closing_text(self, state: llguidance.LLMatcher) -> bytes | None:
        text = b""
        # Taking each byte in turn keeps a string's pattern, such as `[a-z.]+@`, from going round.
        tried: Counter[int] = Counter()
        for _ in range(MAX_CLOSING_TOKENS):
            if state.is_accepting():
                return text
            more = state.compute_ff_bytes()
            if not more:
                byte = self._next_byte(state, tried)
                if byte is None or tried.total() > _MAX_VALUE_BYTES:
                    return None
                more = bytes([byte])
                tried[byte] += 1
            state.consume_tokens(self._tokens(more))
            text += more
            if b'"' in more:
                tried.clear()
        return None

    def _next_byte(self, state: llguidance.LLMatcher, tried: Counter[int]) -> int | None:
        brackets = [byte for byte in _BRACKETS if self._allows(state, byte)]
        # Where both brackets or a letter may follow too, a bracket is only a part of a string.
        if len(brackets) == 1 and not self._allows(state, ord("a")):
            return brackets[0]
        in_turn = sorted(self._token_of, key=lambda it: tried[it] + _LATER[it]) if tried else None
        return next((byte for byte in in_turn or self._token_of if self._allows(state, byte)), None)

    def _allows(self, state: llguidance.LLMatcher, byte: int) -> bool:
        token = self._token_of[byte]
        if not state.validate_tokens([token]):
            return False
        return not state.get_captures() or _after(state, [token]) is not None


def ends_with(state: llguidance.LLMatcher, tokens: list[int]) -> bool:
    end = _after(state, tokens) if state.validate_tokens(tokens) == len(tokens) else None
    return end is not None and end.is_accepting()


def _after(state: llguidance.LLMatcher, tokens: list[int]) -> llguidance.LLMatcher | None:
    """None if the tokens repeat an item of a set."""
    after = state.deep_copy()
    after.consume_tokens(tokens)
    return None if adds_a_repeat(state, after) else after
