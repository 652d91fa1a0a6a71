"""Runs a chat's prompt, grammar and reader without an engine, on any tokenizer."""

import functools
import json
import random

from reame.protocol.prompts import Message
from reame_workers.grammar.matcher import GrammarCompiler
from reame_workers.grammar.source import OutputSpec
from reame_workers.text.prompts import PromptBuilder
from reame_workers.text.reply import ReplyReader
from tests.support.published_templates import TagTokenizer, published_templates
from tests.support.rig import job_of
from tests.support.scripted import ScriptedBackend

ASK = (Message("user", "Weather?"),)


class Model:
    def __init__(self, tokenizer):
        self.tokenizer = tokenizer
        self._builder = PromptBuilder(
            tokenizer, ScriptedBackend(cells=1 << 16, context=1 << 16).traits
        )
        self.reply_tokenizer = self._builder.reply_tokenizer
        self._grammars = GrammarCompiler(self.reply_tokenizer)

    def prompt(self, messages=ASK, **fields):
        return self._builder.build(job_of(tuple(messages), **fields))

    def text(self, messages=ASK, **fields):
        return self.tokenizer.spell(self.prompt(messages, **fields).tokens)

    def matcher(self, fast_forward=False, **fields):
        spec = OutputSpec(fields.get("constraint"), self.prompt(**fields).markup)
        return self._grammars.matcher(spec, fast_forward)

    def allows(self, reply, **fields):
        """Whether the model may write this, and end there."""
        if not self.prompt(**fields).markup.needs_grammar:
            return True
        matcher = self.matcher(**fields)
        for token in self.reply_tokenizer.encode_fragment(reply):
            if matcher.complete or not matcher.allows(token):
                return False
            matcher.follow(token)
        return matcher.complete or matcher.allows(min(self.tokenizer.end_tokens))

    def read(self, reply, stops=(), **fields):
        """The reply's parts, which must be the same whether it comes whole or a byte at a time."""
        data, markup, results = reply.encode(), self.prompt(**fields).markup, []
        for step in (1, 7, len(data) + 1):
            reader = ReplyReader(markup, stops)
            for at in range(0, len(data), step):
                reader.feed(data[at : at + step])
            reader.close()
            results.append(reader.take())
        assert results[0] == results[1] == results[2]
        return results[0]

    def parse(self, reply, **fields):
        """The thought, the text and the calls of a reply that the grammar must allow."""
        assert self.allows(reply, **fields), reply
        found = self.read(reply, **fields)
        calls = [(call.name, json.loads(call.arguments)) for call in found.calls]
        return found.reasoning.strip(), found.text, calls

    def babble(self, seed, closers, **fields):
        """Any reply that the grammar allows. `closers` are tried now and then, so that it ends."""
        chance, matcher = random.Random(seed), self.matcher(fast_forward=True, **fields)
        ends, tokens = self.tokenizer.end_tokens, matcher.take_forced()
        wishes = [self.reply_tokenizer.encode_fragment(text) for text in closers]
        while not matcher.complete:
            if matcher.allows(min(ends)) and chance.random() < 0.5:
                break
            allowed = [int(token) for token in matcher.allowed() if token not in ends]
            wish = chance.choice(wishes) if chance.random() < 0.7 else [chance.choice(allowed)]
            while wish and not matcher.complete and matcher.allows(wish[0]):
                forced = matcher.follow(wish[0])
                tokens += [wish[0], *forced]
                wish = [] if forced else wish[1:]
            assert len(tokens) < 5000, "the reply never ends"
        return b"".join(map(self.reply_tokenizer.piece, tokens)).decode()


@functools.cache
def published_model(name, *more_tags):
    return Model(TagTokenizer(published_templates()[name], more_tags))
