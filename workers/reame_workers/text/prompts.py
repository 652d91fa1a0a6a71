"""Turns a job's text or messages into the tokens that the model reads."""

import contextlib
import functools
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from reame.errors import RequestError, bad_request
from reame.messages import Job, Message
from reame_workers.backends.protocol import Tokenizer, Traits
from reame_workers.text.control_text import ControlText
from reame_workers.text.template import ChatTemplate
from reame_workers.tokens import Tokens, common_length


class Prompt(NamedTuple):
    tokens: Tokens
    # Where later prompts are likely to part from this one. Found only for a model whose state
    # cannot be cut there afterwards.
    branch_points: tuple[int, ...] = ()


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, traits: Traits) -> None:
        self._tokenizer = tokenizer
        self._traits = traits
        self._control = ControlText(tokenizer)
        source = tokenizer.chat_template
        self._template = source and ChatTemplate(source, tokenizer.bos_text, tokenizer.eos_text)

    def build(self, job: Job) -> Prompt:
        if isinstance(job.prompt, str):
            tokens = self._encode(job.prompt)
            # The last token may merge with what follows, and a repeat must read it anyway.
            points = [len(tokens) - 1]
        else:
            messages = self._hidden(job.prompt)
            if job.warm and messages[-1].role != "user":
                # The real request will add a user's turn, and some templates insist on one.
                messages.append(Message("user", ""))
            tokens = self._encode_chat(messages, generation_prompt=True)
            points = [] if self._traits.cuttable else self._branch_points(job, messages, tokens)
        if not tokens:
            raise bad_request("The prompt is empty.", "prompt")
        if len(tokens) >= self._traits.context_tokens:
            raise self._too_long(str(len(tokens)))
        return Prompt(tokens, tuple(point for point in points if 0 < point < len(tokens)))

    def _hidden(self, messages: Sequence[Message]) -> list[Message]:
        return msgspec.convert(self._control.hide(msgspec.to_builtins(messages)), list[Message])

    def _branch_points(self, job: Job, messages: list[Message], tokens: Tokens) -> list[int]:
        points = []
        with contextlib.suppress(RequestError):
            history = self._encode_chat(messages, generation_prompt=False)
            points.append(min(common_length(tokens, history), len(tokens) - 1))
            if job.warm:  # The real request may also go on inside the last message.
                last = msgspec.structs.replace(messages[-1], content=messages[-1].content + "?")
                longer = self._encode_chat([*messages[:-1], last], generation_prompt=True)
                points.append(common_length(tokens, longer) - 1)
        return points

    def _encode_chat(self, messages: Sequence[Message], *, generation_prompt: bool) -> Tokens:
        if not self._template:
            raise bad_request("This model has no chat template: use /v1/completions.", "messages")
        return self._encode(self._template.render(messages, generation_prompt=generation_prompt))

    def _encode(self, text: str) -> Tokens:
        context = self._traits.context_tokens
        # Megabytes of text take seconds to tokenize, and their length alone rules them out.
        if len(text) > 16 * context and len(text) > self._longest_piece * context:
            raise self._too_long(f"at least {len(text) // self._longest_piece}")
        tokens = array("i", self._control.encode(text))
        leading = self._tokenizer.leading_token
        if leading is not None and (not tokens or tokens[0] != leading):
            tokens.insert(0, leading)
        return tokens

    @functools.cached_property
    def _longest_piece(self) -> int:
        pieces = map(self._tokenizer.piece, range(self._tokenizer.size))
        return max(map(len, [*pieces, *self._tokenizer.control_tokens]))

    def _too_long(self, count: str) -> RequestError:
        return bad_request(
            f"This model's maximum context length is {self._traits.context_tokens} tokens. "
            f"The prompt has {count} tokens, and the answer needs room too: shorten it.",
            code="context_length_exceeded",
        )
