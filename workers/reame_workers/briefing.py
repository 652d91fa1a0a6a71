"""Does the slow part of starting a job, away from the model's thread, and refuses a bad one."""

from collections.abc import Iterable

import numpy as np

from reame.config import Config
from reame.errors import bad_request
from reame.messages import Job, TokenPrompt
from reame_workers.backends.protocol import Tokenizer, Traits
from reame_workers.drafting.matching import WINDOW
from reame_workers.drafting.quoting import Quoting
from reame_workers.drafting.source import Text
from reame_workers.engine.grammar import Grammars
from reame_workers.engine.grammar_source import Form
from reame_workers.engine.sequence import Brief
from reame_workers.text.prompts import Prompt, PromptBuilder

# Far more than any text needs, so that cutting a prediction here loses nothing that fits.
_MOST_CHARACTERS_PER_TOKEN = 16


class Briefing:
    def __init__(self, tokenizer: Tokenizer, traits: Traits, config: Config) -> None:
        self._tokenizer = tokenizer
        self._context_tokens = traits.context_tokens
        self._config = config
        self._prompts = PromptBuilder(tokenizer, traits)
        self._grammars = Grammars(tokenizer)

    def brief(self, job: Job) -> Brief:
        self._check(job)
        prompt = self._prompts.build(job)
        # A forced token has no logits to report.
        shortcuts = self._config.speculative.enabled and job.logprobs is None
        form = Form(job.constraint, job.toolbox, prompt.markup.thought)
        guided = (job.constraint or job.toolbox) and not job.warm
        guide = self._grammars.guide(form, shortcuts) if guided else None
        dictation = self._tokenizer.encode_fragment(job.dictation) if job.dictation else []
        longest = len(dictation) or job.max_tokens or self._context_tokens
        limit = min(self._context_tokens, len(prompt.tokens) + longest)
        quoting = Quoting(job, self._tokenizer)
        return Brief(job, prompt, guide, self._prediction(job, prompt), quoting, limit, dictation)

    def _check(self, job: Job) -> None:
        if job.warm and not self._config.cache.enabled:
            raise bad_request("There is nothing to warm while cache.enabled is false.")
        self._check_tokens("logit_bias", (token for token, _ in job.sampling.logit_bias))
        if isinstance(job.prompt, TokenPrompt):
            self._check_tokens("prompt", job.prompt.ids)

    def _check_tokens(self, param: str, tokens: Iterable[int]) -> None:
        last = self._tokenizer.size - 1
        for token in tokens:
            if not 0 <= token <= last:
                message = f"{param} names token {token}, but this model's run from 0 to {last}."
                raise bad_request(message, param)

    def _prediction(self, job: Job, prompt: Prompt) -> Text:
        if not job.prediction:
            return np.empty(0, np.uint32)
        text = job.prediction[: _MOST_CHARACTERS_PER_TOKEN * self._context_tokens]
        return np.array(
            [*prompt.tokens[-WINDOW:], *self._tokenizer.encode_fragment(text)], np.uint32
        )
