"""Il Suggeritore under a grammar: finds which tokens are allowed next, and which are forced."""

import functools
import re
import threading
from collections.abc import Sequence
from typing import NamedTuple

import llguidance
import numpy as np

from reame.errors import RequestError, bad_request
from reame_workers.backends.protocol import Ids, Tokenizer
from reame_workers.grammar.closing import MAX_CLOSING_TOKENS, Closer, ends_with
from reame_workers.grammar.constraints import loosened_keywords
from reame_workers.grammar.repeats import adds_a_repeat
from reame_workers.grammar.schema.arrays import SET_CAPTURE
from reame_workers.grammar.source import OutputSpec, grammar_source

_CACHED_GRAMMARS = 64
# Above llguidance's own, which an object with a few hundred optional keys exceeds.
_LIMITS = llguidance.LLParserLimits(max_items_in_row=20_000, step_max_items=500_000)
_EXCEEDED = re.compile(r"too many|too complex|too big|max is|fuel", re.IGNORECASE)
_TOO_COMPLEX = (
    "it leaves too many choices open. "
    "Use fewer optional properties or alternatives, or simpler patterns."
)


class Grammar(NamedTuple):
    start: llguidance.LLMatcher
    # The keywords of its schemas that an answer may break.
    loosened: tuple[str, ...]
    # Whether a token that it allows may still repeat an item of a set.
    has_sets: bool
    # None unless the answer is JSON.
    closer: Closer | None


class GrammarMatcher:
    """Tracks how far one answer has come in its grammar."""

    def __init__(
        self, compiled: Grammar, matcher: llguidance.LLMatcher, fast_forward: bool
    ) -> None:
        """Without `fast_forward`, a forced token is sampled like any other and costs a step."""
        self.compiled = compiled
        self._matcher = matcher
        self._fast_forward = fast_forward
        self._allowed: Ids | None = None
        # What would end the answer from the next position where the model has a choice.
        self._closing: list[int] | None = None

    def copy(self) -> "GrammarMatcher":
        return GrammarMatcher(self.compiled, self._matcher.deep_copy(), self._fast_forward)

    @property
    def complete(self) -> bool:
        """Whether nothing more may follow."""
        return self._matcher.is_stopped()

    def allowed(self) -> Ids:
        if self._allowed is None:
            mask = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
            self._check()
            self._allowed = np.flatnonzero(np.unpackbits(mask, bitorder="little").view(np.bool_))
        return self._allowed

    def allowed_along(self, draft: Sequence[int], most: int) -> Ids | None:
        """The tokens allowed now or after any token of the draft, or None if one of those positions
        allows more than `most`."""
        try:
            found = [self.allowed()]
            ahead = self.copy() if draft and len(found[0]) <= most else self
            for token in draft:
                if len(found[-1]) > most:
                    return None
                ahead.follow(token)
                found.append(ahead.allowed())
        except RequestError:  # Sampling will raise the same error if it gets that far.
            return None
        return np.concatenate(found) if len(found[-1]) <= most else None

    def allows(self, token: int) -> bool:
        """Unlike `follow`, this does not break the matcher when the token is not allowed."""
        return self._matcher.validate_tokens([token]) == 1

    def follow(self, token: int) -> list[int]:
        """Moves past an allowed token and past the tokens that it forces, and returns those."""
        self._matcher.consume_token(token)
        return self.take_forced()

    def take_forced(self) -> list[int]:
        """Consumes and returns the forced tokens. They are tokenized as the model would write them,
        and they stop before any text that could merge with what follows."""
        self._allowed = None
        forced = _take_forced(self._matcher) if self._fast_forward else []
        self._check()
        return forced

    def repeats(self, token: int) -> bool:
        """Whether an allowed token, or what it forces, repeats an item of a set."""
        return self.compiled.has_sets and adds_a_repeat(self._matcher, self._after(token)[0])

    def closing_instead_of(self, token: int, tokens_left: int) -> list[int] | None:
        """The tokens that end the JSON now, if it could no longer be ended after this one.

        Positions where the token is forced are skipped, so `fast_forward` changes nothing here.
        """
        closer = self.compiled.closer
        if not closer or tokens_left > MAX_CLOSING_TOKENS:
            return None
        if not self._fast_forward and self._matcher.compute_ff_tokens():
            return None
        after, taken = self._after(token)
        known = self._closing
        # Inside a value the last closing usually still holds, and testing it is cheap.
        if known is not None and taken + len(known) <= tokens_left and ends_with(after, known):
            return None
        self._closing = closer.closing(after)
        if self._closing is None or taken + len(self._closing) <= tokens_left:
            return None
        closings = (closer.closing(self._matcher), known)
        return next((each for each in closings if each and len(each) <= tokens_left), None)

    def _after(self, token: int) -> tuple[llguidance.LLMatcher, int]:
        """The state after a token and those that it forces, and how many they are in all."""
        after = self._matcher.deep_copy()
        after.consume_token(token)
        return after, 1 + len(_take_forced(after))

    def _check(self) -> None:
        if self._matcher.is_error():
            # The lines after the first quote the answer so far.
            reason = _in_plain_words(self._matcher.get_error().partition("\n")[0])
            raise bad_request(f"The constraint cannot be followed: {reason}", "response_format")


def _take_forced(matcher: llguidance.LLMatcher) -> list[int]:
    forced: list[int] = []
    while not matcher.is_stopped() and (more := matcher.compute_ff_tokens()):
        matcher.consume_tokens(more)
        forced += more
    return forced


def _in_plain_words(error: str) -> str:
    """llguidance reports its own limits with advice for those who write grammars."""
    return _TOO_COMPLEX if _EXCEEDED.search(error.partition("\n")[0]) else error


class GrammarCompiler:
    """Compiles constraints and caches the results. Any thread may call it."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._lock = threading.Lock()
        self._compiled = functools.lru_cache(_CACHED_GRAMMARS)(self._compile)

    def matcher(self, spec: OutputSpec, fast_forward: bool) -> GrammarMatcher:
        with self._lock:
            grammar = self._compiled(spec)
            return GrammarMatcher(grammar, grammar.start.deep_copy(), fast_forward)

    def _compile(self, spec: OutputSpec) -> Grammar:
        try:
            source = grammar_source(spec)
            matcher = llguidance.LLMatcher(self._vocabulary, source, log_level=0, limits=_LIMITS)
            error = _in_plain_words(matcher.get_error())
            loosened = loosened_keywords(spec.constraint, spec.toolbox)
        except ValueError as invalid:
            error = str(invalid)
        if error:
            what = spec.constraint.kind if spec.constraint and not spec.toolbox else "tools' schema"
            param = "tools" if spec.toolbox else "response_format"
            raise bad_request(f"The {what} cannot be compiled: {error[:1000]}", param)
        is_json = spec.constraint is not None and spec.constraint.kind == "json_schema"
        return Grammar(matcher, loosened, SET_CAPTURE in source, self._closer if is_json else None)

    @functools.cached_property
    def _closer(self) -> Closer:
        return Closer(self._vocabulary)

    @functools.cached_property
    def _vocabulary(self) -> llguidance.LLTokenizer:
        """Built on first use: it takes a third of a second and tens of megabytes."""
        return llguidance.LLTokenizer(
            llguidance.TokenizerWrapper(_Vocabulary(self._tokenizer)),
            eos_token=sorted(self._tokenizer.end_tokens),
            slices=llguidance.LLTokenizer.json_slices(),
        )


class _Vocabulary:
    """A Tokenizer in the shape that llguidance reads."""

    bos_token_id = None

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.eos_token_id = min(tokenizer.end_tokens)
        pieces = [tokenizer.piece(token) for token in range(tokenizer.size)]
        self.special_token_ids = [token for token, piece in enumerate(pieces) if not piece]
        self.tokens = [piece or b"<[%d]>" % token for token, piece in enumerate(pieces)]

    def __call__(self, text: str) -> Sequence[int]:
        if not isinstance(text, str):
            raise TypeError("llguidance tries bytes first, and falls back on str")
        return self._tokenizer.encode_fragment(text)
