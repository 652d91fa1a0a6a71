"""One answer in the making: its tokens, the rules for the next one, and who listens."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from reame.errors import Problem
from reame.protocol.events import Event, Failed, Finished, FinishReason, TokenLogprob
from reame.protocol.jobs import Prefill, Sampling, TextJob, may_be_stored
from reame_workers.backends.protocol import Logits, Tokenizer
from reame_workers.drafting.input_words import InputWords
from reame_workers.drafting.source import TokenArray
from reame_workers.engine.decoding import Decoding
from reame_workers.engine.logprobs import log_softmax, logprob_of
from reame_workers.engine.sampling import Sampler
from reame_workers.grammar.matcher import GrammarMatcher
from reame_workers.prefix.lease import Lease, PrefixQuery
from reame_workers.text.prompts import Prompt
from reame_workers.text.reply import ReplyReader

# As much of the answer as the forms look at.
_TAIL_BYTES = 1024
_UNSTREAMED_EVENT_TOKENS = 16


class PreparedJob(NamedTuple):
    """A job, with all that was worked out for it before it reached the model's thread."""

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
        job, prompt, grammar, self.prediction, self.input_words, self._limit, self._continuation = (
            prepared
        )
        self.job, self.candidate, self.sampling = job, candidate, sampling
        self.decoding = decoding = Decoding.of(job)
        self.is_prefill = isinstance(job, Prefill)
        wanted = len(prompt.tokens) + (decoding.max_tokens or self._limit)
        self._context_limit = self._limit if wanted > self._limit else None
        self.grammar = grammar and grammar.copy()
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
        # The request's other candidates, until this one has read the prompt for them all.
        self.clones: list[Sequence] = []
        # The prompt tokens that no cache spared it, and the answer's tokens that were not sampled.
        self.prefilled = self.forced = 0
        self.answer_tail = b""
        self.cancelled = False
        self.outcome: FinishReason | Problem | None = None
        self._tokenizer = tokenizer
        self._sampler = Sampler(sampling, prompt.tokens, candidate)
        self._reply = ReplyReader(prompt.markup, decoding.stop)
        self._reasoning_tokens = 0
        # A control token leaves no text for a stop string to match.
        controls = filter(None, map(tokenizer.control_tokens.get, decoding.stop))
        self._end_tokens = tokenizer.end_tokens | {control.id for control in controls}
        self._listener = listener
        self._quiet_until = 0
        self._unsent_logprobs: list[TokenLogprob] = []
        if self.grammar:  # The opening that the grammar forces is read with the prompt.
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
    def dictated(self) -> list[int]:
        """What is left of the job's dictation."""
        return self._continuation[self.generated : self._limit - self.prompt_length]

    def shorten(self, max_tokens: int) -> None:
        self._limit = min(self._limit, self.prompt_length + max_tokens)

    def advance(self, logits: Logits) -> int:
        """Samples the next token, adds it and those that it forces, and returns it."""
        top = self.decoding.logprobs
        logprobs = None if top is None else log_softmax(logits)  # Before sampling changes them.
        token = self._continuation[self.generated] if self._continuation else self._sample(logits)
        ends = token in self._end_tokens
        if logprobs is not None and not ends and not self._reply.thinking:
            self._unsent_logprobs.append(logprob_of(token, logprobs, top or 0, self._tokenizer))
        forced = self.grammar.follow(token) if self.grammar and not ends else []
        self._extend([token, *forced], sampled=1)
        return token

    def report(self) -> None:
        """Tells the listener what is new. Once `outcome` is set, that includes the end."""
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
            cut = self.outcome == "length" and len(self.tokens) == self._context_limit
            self._listener(Finished((self.outcome,), *counts, self._reasoning_tokens, cut))

    def _sample(self, logits: Logits) -> int:
        allowed = self.grammar.allowed() if self.grammar else None
        return self._sampler.sample(logits, len(self.tokens), allowed)

    def _extend(self, tokens: list[int], sampled: int) -> None:
        for number, token in enumerate(tokens, 1):
            self.tokens.append(token)
            self.forced += number > sampled
            self._sampler.record(token)
            piece = b"" if token in self._end_tokens else self._tokenizer.piece(token)
            self.answer_tail = self.answer_tail[-_TAIL_BYTES:] + piece
            self._reply.feed(piece)
            self._reasoning_tokens += self._reply.thinking
            whole = number == len(tokens) and self.grammar and self.grammar.complete
            if token in self._end_tokens or self._reply.stopped or whole:
                self.outcome = "tool_calls" if self._reply.calls else "stop"
            elif self.tokens_left <= 0:
                self.outcome = "length"
            if self.outcome:
                return
