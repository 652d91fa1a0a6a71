"""Reads and writes JSON under a schema's grammar, a byte at a time and without a model."""

import json
import random

from reame.protocol.jobs import Constraint
from reame_workers.grammar.matcher import GrammarCompiler
from reame_workers.grammar.schema.compiler import compile_schema
from reame_workers.grammar.source import OutputSpec
from tests.support.scripted import END, ByteTokenizer

_COMPILER = GrammarCompiler(ByteTokenizer())


def constraint_of(schema, **fields):
    return Constraint("json_schema", json.dumps(schema), **fields)


def loosened(schema):
    return sorted(compile_schema(schema).loosened)


def allows(schema, value):
    return allows_text(schema, json.dumps(value, ensure_ascii=False))


def allows_text(schema, text):
    matcher = _matcher(schema).compiled.start.deep_copy()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


def written(schema, seed, max_tokens=300):
    """The JSON of a writer that picks its bytes at random, and is closed at the limit."""
    matcher, rng = _matcher(schema), random.Random(seed)
    tokens = matcher.take_forced()
    while not matcher.complete:
        allowed = [token for token in matcher.allowed().tolist() if token < 128 or token == END]
        weights = [10 if token == ord('"') else 1 for token in allowed]
        token = next(it for it in rng.choices(allowed, weights, k=99) if not matcher.repeats(it))
        if token == END:
            break
        if closing := matcher.closing_instead_of(token, max_tokens - len(tokens)):
            tokens += closing
            break
        tokens += [token, *matcher.follow(token)]
    return bytes(tokens).decode()


def _matcher(schema):
    return _COMPILER.matcher(OutputSpec(constraint_of(schema)), fast_forward=True)
