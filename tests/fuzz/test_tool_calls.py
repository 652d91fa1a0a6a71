"""Tool calls and thoughts, in every syntax that the published templates have."""

import functools
import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from reame.protocol.events import join_texts
from reame.protocol.prompts import Toolbox, ToolCall
from reame_workers.markup import NAME, SPACE, TAG, format_calls
from reame_workers.text.reply import ReplyReader
from tests.support.damage import EDITS, damaged
from tests.support.published_templates import chat_templates
from tests.support.replies import published_model
from tests.support.syntaxes import STRING, tool

# Some names begin others, and some look like the syntax around them.
PROPERTIES = {"a": STRING, "ab": {}, "a b": STRING, "é=": {}, "b>": {}}
TOOLBOX = Toolbox((tool("f", [], **PROPERTIES), tool("f-2", [], **PROPERTIES)))
TEXTS = st.text(max_size=5) | st.lists(
    st.sampled_from([*'"\\{}[],:<>/|\n é😀', "null", "True", "\\u", "</", "<|", "<think>"])
).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=4,
)
ARGUMENTS = st.fixed_dictionaries(
    {}, optional={name: TEXTS if schema else VALUES for name, schema in PROPERTIES.items()}
)
CALLS = st.lists(
    st.builds(ToolCall, st.just(""), st.sampled_from(["f", "f-2"]), ARGUMENTS),
    min_size=1,
    max_size=2,
)
PIECE_SIZES = st.lists(st.integers(1, 12), min_size=1, max_size=4)


@functools.cache
def markups():
    found = (published_model(name).prompt(toolbox=TOOLBOX).markup for name in chat_templates())
    return list(dict.fromkeys(found))


MARKUPS = st.deferred(lambda: st.sampled_from(markups()))


def read(markup, data, piece_sizes=(1 << 20,), stops=()):
    """Takes what was found after each piece, and stops when told to, as a worker does."""
    reader, found, at, sizes = ReplyReader(markup, stops), [], 0, itertools.cycle(piece_sizes)
    while at < len(data) and not reader.stopped:
        reader.feed(data[at : (at := at + next(sizes))])
        found.append(reader.take())
    reader.close()
    return join_texts([*found, reader.take()])


def can_spell(syntax, call):
    """A string without escapes has no way to hold the mark that ends it."""
    keyed = syntax.keyed
    end = keyed and (keyed.quote or (keyed.raw_string and keyed.raw_string.close.lstrip(SPACE)))
    texts = (value for value in call.arguments.values() if isinstance(value, str))
    return not end or not any(end in text for text in texts)


def as_the_grammar_allows(syntax, call):
    """A value whose schema is not a plain string's is JSON, even if it is a string."""
    if not (syntax.keyed and syntax.keyed.raw_string):
        return call
    pairs = call.arguments.items()
    kept = {k: v for k, v in pairs if PROPERTIES[k] or not isinstance(v, str)}
    return ToolCall(call.id, call.name, kept)


@given(MARKUPS, CALLS, PIECE_SIZES)
def test_any_arguments_are_read_back_however_they_are_split(markup, calls, sizes):
    markup = markup._replace(thought="never")
    for syntax in markup.calls:
        sent = [as_the_grammar_allows(syntax, each) for each in calls if can_spell(syntax, each)]
        sent = sent if syntax.next else sent[:1]
        found = read(markup, format_calls(sent, syntax).encode(), sizes)
        assert not found.text
        assert [(call.name, json.loads(call.arguments)) for call in found.calls] == [
            (call.name, call.arguments) for call in sent
        ]


def tags_of(markup):
    thought, text, calls, reserved = markup.syntax
    openings = [syntax.first.replace(NAME, "f") for syntax in calls]
    return [*(thought or ()), *text, *reserved, *openings, *TAG.findall(repr(calls))]


@given(MARKUPS, st.booleans(), CALLS, EDITS, PIECE_SIZES, st.data())
def test_a_damaged_reply_is_read_the_same_however_it_is_split(
    markup, free, calls, edits, sizes, data
):
    markup, written = markup._replace(free=free), format_calls(calls, markup.calls[0])
    parts = st.sampled_from([*tags_of(markup), " ", "\n", "é", "<", "a"]) | st.just(written)
    reply = damaged("".join(data.draw(st.lists(parts, max_size=8))).encode(), edits)
    stops = data.draw(st.lists(st.sampled_from(["aa", "é<", "\n\n", "a<t"]), max_size=2))
    found = read(markup, reply, stops=stops)
    assert read(markup, reply, sizes, stops) == found
    assert not any(stop in found.text for stop in stops)
    assert {call.name for call in found.calls} <= {"f", "f-2"}
