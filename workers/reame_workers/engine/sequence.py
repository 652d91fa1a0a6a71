"""One answer that is being generated: its tokens, its sampler and grammar, and its listener."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from reame.errors import Problem
from reame.protocol.events import Event, Failed, Finished, FinishReason, TokenLogprob
from reame.protocol.jobs import Prefill, Sampling, Score, TextJob, may_be_stored
from reame_workers.backends.protocol import Logits, Tokenizer
from reame_workers.drafting.input_words import InputWords
from reame_workers.drafting.source import DraftContext, TokenArray
from reame_workers.engine.decoding import Decoding
from reame_workers.engine.logprobs import log_softmax, logprob_of
from reame_workers.engine.sampling import Sampler
from reame_workers.grammar.matcher import GrammarMatcher
from reame_workers.prefix.lease import Lease, PrefixQuery
from reame_workers.text.prompts import Prompt
from reame_workers.text.reply import ReplyReader

# How much of the answer's end the draft sources can see.
_TAIL_BYTES = 1024
_UNSTREAMED_EVENT_TOKENS = 16


class PreparedJob(NamedTuple):
    """A job with its tokens and its grammar, ready for the model's thread."""

    job: TextJob
    prompt: Prompt
    grammar: GrammarMatcher | None
    prediction: TokenArray
    input_words: InputWords
    # The most tokens that prompt and answer may have together.
    limit: int
    continuation: list[int]


class Sequence:
    """Once submitted it belongs to the model's thread; other threads may only set `cancelled`."""

    def __init__(
        self,
        prepared: PreparedJob,
        tokenizer: Tokenizer,
        listener: Callable[[Event], None],
        candidate: int,
        sampling: Sampling,
    ) -> None:
        (
            job,
            prompt,
            grammar,
            self._prediction,
            self._input_words,
            self._limit,
            self._continuation,
        ) = prepared
        self.job, self.candidate, self.sampling = job, candidate, sampling
        self.decoding = decoding = Decoding.of(job)
        self.is_prefill = isinstance(job, Prefill)
        wanted = len(prompt.tokens) + (decoding.max_tokens or self._limit)
        self._context_limit = self._limit if wanted > self._limit else None
        self.grammar = grammar and grammar.copy()
        # Unlike `_limit`, no vote lowers it, so an answer does not depend on when the vote ends.
        self._closing_limit = self._limit
        # Once the limit is near: the tokens that are still to be added to close the JSON.
        self._closing: list[int] | None = None
        # Whether the answer is whole JSON that the model would have gone on with.
        self.closed_early = False
        self.tokens = prompt.tokens[:]
        self.prompt_length = len(prompt.tokens)
        self.query = PrefixQuery(
            self.tokens,
            self.prompt_length,
            job.salt,
            prompt.branch_points,
            self.is_prefill,
            not may_be_stored(job),
        )
        # Its KV, while it is in the batch.
        self.lease: Lease | None = None
        # The request's other candidates, which start when this one has read the prompt.
        self.clones: list[Sequence] = []
        # How many prompt tokens were computed, and how many answer tokens the grammar forced.
        self.prefilled = self.forced = 0
        self._counted_generated = self._counted_forced = 0
        self._answer_tail = b""
        self.cancelled = False
        self.outcome: FinishReason | Problem | None = None
        self._tokenizer = tokenizer
        self._sampler = Sampler(sampling, prompt.tokens, candidate)
        self._reply = ReplyReader(prompt.markup, decoding.stop)
        self._reasoning_tokens = 0
        # A control token has no text that a stop string could match, so it is matched by id.
        controls = filter(None, map(tokenizer.control_tokens.get, decoding.stop))
        self._end_tokens = tokenizer.end_tokens | {control.id for control in controls}
        self._listener = listener
        self._quiet_until = 0
        self._unsent_logprobs: list[TokenLogprob] = []
        if self.grammar:  # Tokens that the grammar forces at the start are read with the prompt.
            self._extend(self.grammar.take_forced(), sampled=0)

    @property
    def pending(self) -> int:
        """Tokens whose KV is still to be computed."""
        return len(self.tokens) - (self.lease.length if self.lease else 0)

    @property
    def generated(self) -> int:
        return len(self.tokens) - self.prompt_length

    @property
    def tokens_left(self) -> int:
        return self._limit - len(self.tokens)

    @property
    def known_tokens(self) -> list[int] | None:
        """The part of a scoring job's continuation that is still to be scored."""
        if not isinstance(self.job, Score):
            return None
        return self._continuation[self.generated : self._limit - self.prompt_length]

    def draft_context(self) -> DraftContext:
        tokens = np.array(self.tokens, np.uint32)
        return DraftContext(
            tokens, self._answer_tail, self.job.salt, self._prediction, self._input_words
        )

    def take_uncounted(self) -> tuple[int, int]:
        """How many tokens were generated since the last call, and how many of them were forced."""
        new = self.generated - self._counted_generated, self.forced - self._counted_forced
        self._counted_generated, self._counted_forced = self.generated, self.forced
        return new

    def shorten(self, max_tokens: int) -> None:
        self._limit = min(self._limit, self.prompt_length + max_tokens)

    def advance(self, logits: Logits) -> int:
        """Samples the next token, adds it and those that it forces, and returns it."""
        top = self.decoding.logprobs
        # Computed first, because sampling modifies the logits.
        logprobs = None if top is None else log_softmax(logits)
        token = self._continuation[self.generated] if self._continuation else self._choose(logits)
        ends = token in self._end_tokens
        if logprobs is not None and not ends and not self._reply.thinking:
            self._unsent_logprobs.append(logprob_of(token, logprobs, top or 0, self._tokenizer))
        forced = self.grammar.follow(token) if self.grammar and not ends else []
        if self._closing and logprobs is None:  # Otherwise each needs a step, for its logprob.
            forced, self._closing = self._closing, []
        self._extend([token, *forced], sampled=1)
        if self._unsent_logprobs and self._reply.has_only_preamble:
            self._unsent_logprobs = []
        return token

    def report(self) -> None:
        """Sends new text to the listener, and the final event once `outcome` is set."""
        if isinstance(self.outcome, Problem):
            self._listener(Failed(self.outcome))
            return
        if not (self.outcome or self.decoding.streamed) and len(self.tokens) < self._quiet_until:
            return
        self._quiet_until = len(self.tokens) + _UNSTREAMED_EVENT_TOKENS
        if self.outcome:
            self._reply.close()
        text = self._reply.take()
        if not text.is_empty or (self.outcome and self._unsent_logprobs):
            self._listener(msgspec.structs.replace(text, logprobs=tuple(self._unsent_logprobs)))
            self._unsent_logprobs = []
        if self.outcome:
            counts = self.prompt_length, max(0, self.prompt_length - self.prefilled), self.generated
            length = self._closing_limit if self.closed_early else len(self.tokens)
            cut = self.outcome == "length" and length == self._context_limit
            end = Finished((self.outcome,), *counts, self._reasoning_tokens, cut)
            if (stop := self._reply.matched_stop) is not None:
                end = msgspec.structs.replace(end, matched_stop=self.decoding.stop.index(stop))
            self._listener(end)

    def _choose(self, logits: Logits) -> int:
        if self._closing:
            return self._closing.pop(0)
        if not self.grammar:
            return self._sampler.sample(logits, len(self.tokens))
        token = self._sample_allowed(self.grammar, logits)
        # Only a text is closed. A tool call that was cut short must not be fit to run.
        if self._reply.has_text and token not in self._end_tokens:
            left = self._closing_limit - len(self.tokens)
            if closing := self.grammar.closing_instead_of(token, left):
                token, *self._closing = closing
                self.grammar = None
        return token

    def _sample_allowed(self, grammar: GrammarMatcher, logits: Logits) -> int:
        """Passes over each token that would repeat an item of a set, unless there is no other."""
        allowed = grammar.allowed()
        while True:
            # Sampling modifies the logits, and they may be needed again.
            scores = logits.copy() if grammar.compiled.has_sets else logits
            token = self._sampler.sample(scores, len(self.tokens), allowed)
            if len(allowed) == 1 or not grammar.repeats(token):
                return token
            allowed = allowed[allowed != token]

    def _extend(self, tokens: list[int], sampled: int) -> None:
        for number, token in enumerate(tokens, 1):
            self.tokens.append(token)
            self.forced += number > sampled
            self._sampler.record(token)
            piece = b"" if token in self._end_tokens else self._tokenizer.piece(token)
            self._answer_tail = self._answer_tail[-_TAIL_BYTES:] + piece
            self._reply.feed(piece)
            self._reasoning_tokens += self._reply.thinking
            whole = number == len(tokens) and self.grammar and self.grammar.complete
            self.closed_early = number == len(tokens) and self._closing == []
            if token in self._end_tokens or self._reply.stopped or whole:
                self.outcome = "tool_calls" if self._reply.calls else "stop"
            elif self.tokens_left <= 0 or self.closed_early:
                self.outcome = "length"
            if self.outcome:
                return
