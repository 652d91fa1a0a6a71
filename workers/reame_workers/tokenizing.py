"""Reports a prompt's tokens and their bytes, without running the model."""

import dataclasses
import functools
from collections.abc import Sequence

from reame.protocol.events import Tokenized
from reame.protocol.jobs import Tokenize
from reame.protocol.prompts import TextPrompt, TokenPrompt
from reame_workers.backends.protocol import Tokenizer, Traits
from reame_workers.grammar.showing import with_schema_shown
from reame_workers.preprocessing import check_tokens
from reame_workers.text.prompts import PromptBuilder

_ANY_LENGTH = 2**31


class Tokenizing:
    def __init__(self, tokenizer: Tokenizer, traits: Traits, show_schema: bool) -> None:
        self._tokenizer = tokenizer
        self._traits = traits
        self._show_schema = show_schema

    def perform(self, job: Tokenize) -> Tokenized:
        ids = tuple(self._ids(job))
        pieces = (self._control_texts.get(token) or self._tokenizer.piece(token) for token in ids)
        return Tokenized(ids, tuple(pieces))

    def _ids(self, job: Tokenize) -> Sequence[int]:
        match job.job.prompt:
            case TokenPrompt(ids):
                check_tokens("tokens", ids, self._tokenizer)
                return ids
            case TextPrompt(text, _, literal):
                tokens = self._tokenizer.encode(text, parse_control=not literal)
                leading = self._tokenizer.leading_token
                if job.leading_token and leading is not None and tokens[:1] != [leading]:
                    tokens.insert(0, leading)
                return tokens
            case _:
                return self._prompts.build(with_schema_shown(job.job, self._show_schema)).tokens

    @functools.cached_property
    def _prompts(self) -> PromptBuilder:
        """A client counts tokens to learn whether they fit, so the context is no limit here."""
        traits = dataclasses.replace(self._traits, context_tokens=_ANY_LENGTH)
        return PromptBuilder(self._tokenizer, traits)

    @functools.cached_property
    def _control_texts(self) -> dict[int, bytes]:
        return {token.id: text.encode() for text, token in self._tokenizer.control_tokens.items()}
