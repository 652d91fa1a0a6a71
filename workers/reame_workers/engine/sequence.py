"""One answer in the making: its tokens, the rules for the next one, and who listens."""

from collections.abc import Callable

from reame.errors import Problem, bad_request
from reame.messages import Event, Failed, Finished, FinishReason, Job, Text
from reame_workers.backends.protocol import Logits, Tokenizer
from reame_workers.engine.grammar import Guide
from reame_workers.engine.sampling import Sampler
from reame_workers.prefix.lease import Lease, Reader
from reame_workers.text.output import OutputText
from reame_workers.text.prompts import Prompt


class Sequence:
    """Once submitted it belongs to the model's thread; other threads may only set `cancelled`."""

    def __init__(
        self,
        job: Job,
        prompt: Prompt,
        guide: Guide | None,
        tokenizer: Tokenizer,
        context_tokens: int,
        listener: Callable[[Event], None],
    ) -> None:
        _check_biases(job, tokenizer)
        self.job = job
        self.tokens = prompt.tokens
        self.prompt_length = len(prompt.tokens)
        self.reader = Reader(self.tokens, job.salt, prompt.branch_points, job.warm, job.no_store)
        # Its KV, while it is in the batch.
        self.lease: Lease | None = None
        # The prompt tokens that no cache spared it.
        self.prefilled = 0
        self.cancelled = False
        self.ended = False
        self._limit = min(context_tokens, self.prompt_length + (job.max_tokens or context_tokens))
        self._guide = guide
        self._tokenizer = tokenizer
        self._sampler = Sampler(job.sampling, prompt.tokens)
        self._output = OutputText(job.stop)
        # A control token leaves no text for a stop string to match.
        controls = filter(None, map(tokenizer.control_tokens.get, job.stop))
        self._end_tokens = tokenizer.end_tokens | {control.id for control in controls}
        self._listener = listener

    @property
    def pending(self) -> int:
        """Tokens whose KV is still to be computed."""
        return len(self.tokens) - (self.lease.length if self.lease else 0)

    @property
    def generated(self) -> int:
        return len(self.tokens) - self.prompt_length

    def choose(self, logits: Logits) -> int:
        allowed = self._guide.allowed() if self._guide else None
        return self._sampler.sample(logits, len(self.tokens), allowed)

    def append(self, token: int) -> None:
        """Adds a token to the answer, sends its text, and ends the answer if it is whole."""
        self.tokens.append(token)
        if token in self._end_tokens:
            self.finish("stop")
            return
        self._sampler.record(token)
        if self._guide:
            self._guide.advance(token)
        if text := self._output.feed(self._tokenizer.piece(token)):
            self._listener(Text(text))
        if self._output.stopped or (self._guide and self._guide.complete):
            self.finish("stop")
        elif len(self.tokens) >= self._limit:
            self.finish("length")

    def finish(self, reason: FinishReason) -> None:
        if text := self._output.flush():
            self._listener(Text(text))
        cached = max(0, self.prompt_length - self.prefilled)
        self._end(Finished(reason, self.prompt_length, cached, self.generated))

    def fail(self, problem: Problem) -> None:
        self._end(Failed(problem))

    def _end(self, event: Finished | Failed) -> None:
        assert not self.ended
        self.ended = True
        self._listener(event)


def _check_biases(job: Job, tokenizer: Tokenizer) -> None:
    for token, _ in job.sampling.logit_bias:
        if not 0 <= token < tokenizer.size:
            raise bad_request(
                f"logit_bias names token {token}, but this model's run from 0 to "
                f"{tokenizer.size - 1}.",
                "logit_bias",
            )
