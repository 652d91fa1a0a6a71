"""Il Suggeritore under a grammar: finds which tokens are allowed next, and which are forced."""

import functools
import threading
from collections.abc import Sequence

import llguidance
import numpy as np

from reame.errors import RequestError, bad_request
from reame_workers.backends.protocol import Ids, Tokenizer
from reame_workers.grammar.source import OutputSpec, grammar_source

_CACHED_GRAMMARS = 64


class GrammarMatcher:
    """Tracks how far one answer has come in its grammar."""

    def __init__(self, matcher: llguidance.LLMatcher, fast_forward: bool) -> None:
        """Without `fast_forward`, a forced token is sampled like any other and costs a step."""
        self._matcher = matcher
        self._fast_forward = fast_forward
        self._allowed: Ids | None = None

    def copy(self) -> "GrammarMatcher":
        return GrammarMatcher(self._matcher.deep_copy(), self._fast_forward)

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
        forced: list[int] = []
        while (
            self._fast_forward and not self.complete and (more := self._matcher.compute_ff_tokens())
        ):
            self._matcher.consume_tokens(more)
            forced += more
        self._check()
        return forced

    def _check(self) -> None:
        if self._matcher.is_error():
            # The lines after the first quote the answer so far.
            reason = self._matcher.get_error().partition("\n")[0]
            raise bad_request(f"The constraint cannot be followed: {reason}", "response_format")


class GrammarCompiler:
    """Compiles constraints and caches the results. Any thread may call it."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._lock = threading.Lock()
        self._compiled = functools.lru_cache(_CACHED_GRAMMARS)(self._compile)

    def matcher(self, spec: OutputSpec, fast_forward: bool) -> GrammarMatcher:
        with self._lock:
            return GrammarMatcher(self._compiled(spec).deep_copy(), fast_forward)

    def _compile(self, spec: OutputSpec) -> llguidance.LLMatcher:
        try:
            matcher = llguidance.LLMatcher(self._vocabulary, grammar_source(spec), log_level=0)
            error = matcher.get_error()
        except ValueError as invalid:
            error = str(invalid)
        if error:
            what = spec.constraint.kind if spec.constraint and not spec.toolbox else "tools' schema"
            param = "tools" if spec.toolbox else "response_format"
            raise bad_request(f"The {what} cannot be compiled: {error[:1000]}", param)
        return matcher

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
