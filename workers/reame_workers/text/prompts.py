"""Turns a job's text or messages into the tokens that the model reads."""

import contextlib
import functools
from array import array
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from reame.errors import RequestError, bad_request, context_exceeded
from reame.protocol.jobs import Generate, Prefill, TextJob
from reame.protocol.prompts import ChatPrompt, Message, TextPrompt, TokenPrompt
from reame_workers.backends.protocol import Tokenizer, Traits
from reame_workers.markup import Markup
from reame_workers.prefix.reuse import reuse_policy
from reame_workers.text.control_text import ControlText
from reame_workers.text.template import ChatTemplate
from reame_workers.text.tools import describe
from reame_workers.tokens import Tokens, common_length


class Prompt(NamedTuple):
    tokens: Tokens
    # Positions where later prompts are likely to diverge from this one. They are computed only if
    # the reuse policy needs them.
    branch_points: tuple[int, ...]
    markup: Markup


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, traits: Traits) -> None:
        self._tokenizer = tokenizer
        self._traits = traits
        self._needs_branch_points = reuse_policy(traits).needs_branch_points
        self._control = ControlText(tokenizer)
        source = tokenizer.chat_template
        self._template = source and ChatTemplate(source, tokenizer.bos_text, tokenizer.eos_text)

    def build(self, job: TextJob) -> Prompt:
        if isinstance(job.prompt, ChatPrompt):
            tokens, points, markup = self._chat(job, job.prompt)
        else:
            tokens, markup = self._raw(job.prompt), Markup()
            # Exclude the last token: it may merge with following text, and it is always recomputed.
            points = (len(tokens) - 1,)
        if not tokens:
            raise bad_request("The prompt is empty.", "prompt")
        if len(tokens) >= self._traits.context_tokens:
            raise self._too_long(str(len(tokens)))
        return Prompt(tokens, tuple(point for point in points if 0 < point < len(tokens)), markup)

    def _raw(self, prompt: TextPrompt | TokenPrompt) -> Tokens:
        if isinstance(prompt, TextPrompt) and prompt.literal:
            return self._with_leading_token(self._encode_literal(prompt.text))
        if not prompt.suffix:
            return (
                self._encode(prompt.text)
                if isinstance(prompt, TextPrompt)
                else array("i", prompt.ids)
            )
        if not self._tokenizer.infill_tokens:
            raise bad_request(
                "This model has no fill-in-the-middle tokens, so it cannot use `suffix`: "
                "use a code model, such as qwen2.5-coder-1.5b.",
                "suffix",
                "unsupported_parameter",
            )
        before, after, middle = self._tokenizer.infill_tokens
        start = self._encode_literal(prompt.text) if isinstance(prompt, TextPrompt) else prompt.ids
        return self._with_leading_token(
            [before, *start, after, *self._encode_literal(prompt.suffix), middle]
        )

    def _chat(self, job: TextJob, chat: ChatPrompt) -> Prompt:
        if not (template := self._template):
            raise bad_request("This model has no chat template: use /v1/completions.", "messages")
        messages = msgspec.convert(
            self._control.hide(msgspec.to_builtins(chat.messages)), list[Message]
        )
        tools = self._control.hide(list(map(describe, chat.toolbox.tools if chat.toolbox else ())))
        if isinstance(job, Prefill) and messages[-1].role != "user":
            # The real request will add a user's turn, and some templates insist on one.
            messages.append(Message("user", ""))
        render = functools.partial(template.render, tools=tools, thinking=chat.thinking)
        text = render(messages, generation_prompt=True)
        tokens = self._encode(text)
        points = (
            self._branch_points(job, render, messages, tokens) if self._needs_branch_points else ()
        )
        markup = Markup(template.thought_after(text))
        if chat.toolbox:
            free = not (isinstance(job, Generate) and job.constraint) and not chat.toolbox.required
            markup = markup._replace(calls="after any text" if free else "in place of text")
        return Prompt(tokens, points, markup)

    def _branch_points(
        self, job: TextJob, render: Callable[..., str], messages: list[Message], tokens: Tokens
    ) -> tuple[int, ...]:
        points = []
        with contextlib.suppress(RequestError):
            history = self._encode(render(messages, generation_prompt=False))
            points.append(min(common_length(tokens, history), len(tokens) - 1))
            if isinstance(job, Prefill):  # The real request may extend the last message.
                last = msgspec.structs.replace(messages[-1], content=messages[-1].content + "?")
                longer = self._encode(render([*messages[:-1], last], generation_prompt=True))
                points.append(common_length(tokens, longer) - 1)
        return tuple(points)

    def _encode(self, text: str) -> Tokens:
        self._check_size(text)
        return self._with_leading_token(self._control.encode(text))

    def _encode_literal(self, text: str) -> list[int]:
        """Tokenizes text literally, even where it contains a control token's text."""
        self._check_size(text)
        return self._tokenizer.encode_fragment(text)

    def _check_size(self, text: str) -> None:
        """Refuses text that cannot fit by its length alone, since megabytes take seconds to
        tokenize."""
        context = self._traits.context_tokens
        if len(text) > 16 * context and len(text) > self._longest_piece * context:
            raise self._too_long(f"at least {len(text) // self._longest_piece}")

    def _with_leading_token(self, tokens: list[int]) -> Tokens:
        leading = self._tokenizer.leading_token
        if leading is not None and tokens[:1] != [leading]:
            tokens.insert(0, leading)
        return array("i", tokens)

    @functools.cached_property
    def _longest_piece(self) -> int:
        pieces = map(self._tokenizer.piece, range(self._tokenizer.size))
        return max(map(len, [*pieces, *self._tokenizer.control_tokens]))

    def _too_long(self, count: str) -> RequestError:
        details = f"The prompt has {count} tokens, and the answer needs room too: shorten it."
        return context_exceeded(self._traits.context_tokens, details)
