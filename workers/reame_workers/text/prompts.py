"""Turns a job's text or messages into the tokens that the model reads."""

import contextlib
import functools
from array import array
from typing import NamedTuple

import msgspec

from reame.errors import RequestError, bad_request, context_exceeded
from reame.protocol.jobs import Generate, Prefill, TextJob
from reame.protocol.prompts import ChatPrompt, Message, TextPrompt, TokenPrompt
from reame_workers.backends.protocol import Tokenizer, Traits
from reame_workers.markup import Markup
from reame_workers.prefix.reuse import reuse_policy
from reame_workers.text.chat_format import Chat, ChatFormat
from reame_workers.text.control_text import ControlText
from reame_workers.text.reply_tokenizer import ReplyTokenizer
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
        self._format = ChatFormat(source, tokenizer) if source else None
        self.thinks = bool(self._format and self._format.syntax.reply.thought)
        self.reply_tokenizer = ReplyTokenizer(
            tokenizer, self._format.syntax.control_texts if self._format else ()
        )

    def build(self, job: TextJob) -> Prompt:
        if isinstance(job.prompt, ChatPrompt):
            tokens, points, markup = self._chat(job, job.prompt)
        else:
            tokens, markup = self._raw(job.prompt), Markup(free=not _is_constrained(job))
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

    def _chat(self, job: TextJob, prompt: ChatPrompt) -> Prompt:
        if not self._format:
            raise bad_request("This model has no chat template: use /v1/completions.", "messages")
        messages = msgspec.convert(
            self._control.hide(msgspec.to_builtins(prompt.messages)), list[Message]
        )
        if isinstance(job, Prefill) and messages[-1].role != "user" and not prompt.continues:
            # The real request will add a user's turn, and some templates insist on one.
            messages.append(Message("user", ""))
        toolbox = prompt.toolbox
        tools = self._control.hide(list(map(describe, toolbox.tools if toolbox else ())))
        chat = Chat(messages, tools, toolbox, prompt.thinking, _is_constrained(job))
        write = self._format.continuation if prompt.continues else self._format.prompt
        text, markup = write(chat)
        tokens = self._encode(text)
        points = self._branch_points(job, chat, tokens) if self._needs_branch_points else ()
        return Prompt(tokens, points, markup)

    def _branch_points(self, job: TextJob, chat: Chat, tokens: Tokens) -> tuple[int, ...]:
        assert self._format
        points = []
        with contextlib.suppress(RequestError):
            history = self._encode(self._format.history(chat))
            points.append(min(common_length(tokens, history), len(tokens) - 1))
            if isinstance(job, Prefill):  # The real request may extend the last message.
                *earlier, last = chat.messages
                last = msgspec.structs.replace(last, content=last.content + "?")
                longer, _ = self._format.prompt(chat._replace(messages=[*earlier, last]))
                points.append(common_length(tokens, self._encode(longer)) - 1)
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


def _is_constrained(job: TextJob) -> bool:
    return isinstance(job, Generate) and job.constraint is not None
