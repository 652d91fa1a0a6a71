"""Validates and tokenizes a job and compiles its grammar, off the model's thread."""

import contextlib
from collections.abc import Iterable

import numpy as np

from reame.config.settings import Config
from reame.errors import RequestError, bad_request
from reame.protocol.jobs import Generate, Prefill, Score, TextJob
from reame.protocol.prompts import TokenPrompt
from reame_workers.backends.protocol import Tokenizer, Traits
from reame_workers.drafting.input_words import InputWords
from reame_workers.drafting.matching import WINDOW
from reame_workers.drafting.source import TokenArray
from reame_workers.engine.sequence import PreparedJob
from reame_workers.grammar.matcher import GrammarCompiler, GrammarMatcher
from reame_workers.grammar.showing import with_schema_shown
from reame_workers.grammar.source import OutputSpec
from reame_workers.text.prompts import Prompt, PromptBuilder

# Real text averages far less, so cutting a prediction by characters drops nothing that fits.
_MAX_CHARACTERS_PER_TOKEN = 16
_ANSWER_ROOM_TOKENS = 256


class JobPreprocessor:
    def __init__(self, tokenizer: Tokenizer, traits: Traits, config: Config) -> None:
        self._tokenizer = tokenizer
        self._context_tokens = traits.context_tokens
        self._config = config
        self._prompts = PromptBuilder(tokenizer, traits)
        self.reply_tokenizer = self._prompts.reply_tokenizer
        self.thinks = self._prompts.thinks
        self._grammars = GrammarCompiler(self.reply_tokenizer)

    def prepare(self, job: TextJob) -> PreparedJob:
        self._check(job)
        prompt = self._prompt(job)
        grammar, prediction, continuation = None, "", []
        longest = self._context_tokens
        match job:
            case Generate():
                grammar, prediction = self._grammar(job, prompt), job.prediction
                longest = job.max_tokens or longest
            case Score():
                continuation = self._tokenizer.encode_fragment(job.continuation)
                longest = len(continuation)
        limit = min(self._context_tokens, len(prompt.tokens) + longest)
        input_words = InputWords(job.prompt, self._tokenizer)
        predicted = self._prediction(prediction, prompt)
        return PreparedJob(job, prompt, grammar, predicted, input_words, limit, continuation)

    def _prompt(self, job: TextJob) -> Prompt:
        """With the job's schema in it, unless that takes the room that the answer needs."""
        shown = with_schema_shown(job, self._config.model.show_schema)
        if shown is not job:
            max_tokens = job.max_tokens if isinstance(job, Generate) else None
            room = min(max_tokens or _ANSWER_ROOM_TOKENS, _ANSWER_ROOM_TOKENS)
            with contextlib.suppress(RequestError):  # Any but a lack of room is raised below too.
                prompt = self._prompts.build(shown)
                if len(prompt.tokens) + room <= self._context_tokens:
                    return prompt
        return self._prompts.build(job)

    def _grammar(self, job: Generate, prompt: Prompt) -> GrammarMatcher | None:
        if not prompt.markup.needs_grammar:
            return None
        # A forced token skips the model, so it would have no logprob to report.
        fast_forward = self._config.speculative.enabled and job.logprobs is None
        return self._grammars.matcher(OutputSpec(job.constraint, prompt.markup), fast_forward)

    def _check(self, job: TextJob) -> None:
        if isinstance(job, Prefill) and not self._config.cache.enabled:
            raise bad_request("There is nothing to warm while cache.enabled is false.")
        if isinstance(job, Generate):
            biased = (token for token, _ in job.sampling.logit_bias)
            check_tokens("logit_bias", biased, self._tokenizer)
        if isinstance(job.prompt, TokenPrompt):
            check_tokens("prompt", job.prompt.ids, self._tokenizer)

    def _prediction(self, prediction: str, prompt: Prompt) -> TokenArray:
        if not prediction:
            return np.empty(0, np.uint32)
        text = prediction[: _MAX_CHARACTERS_PER_TOKEN * self._context_tokens]
        return np.array(
            [*prompt.tokens[-WINDOW:], *self._tokenizer.encode_fragment(text)], np.uint32
        )


def check_tokens(param: str, tokens: Iterable[int], tokenizer: Tokenizer) -> None:
    last = tokenizer.size - 1
    for token in tokens:
        if not 0 <= token <= last:
            message = f"{param} names token {token}, but this model's run from 0 to {last}."
            raise bad_request(message, param)
