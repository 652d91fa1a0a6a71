"""Tool calls in each model's own syntax: held by the grammar, and read back as JSON."""

import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame.protocol.prompts import Message, Tool, Toolbox, ToolCall
from reame_workers.markup import HERMES, TAG
from tests.support.published_templates import chat_templates, published_vocabulary
from tests.support.replies import ASK, Model, published_model
from tests.support.syntaxes import (
    GEMMA,
    GPT_OSS,
    LLAMA,
    MINISTRAL,
    MISTRAL,
    NEMO,
    NOW,
    PERSON,
    QWEN,
    ROME,
    ROME_JSON,
    STRING,
    THOUGHTS,
    TOOLBOX,
    tool,
)

CALLS = [
    (LLAMA, f'{{"name": "weather", "parameters": {ROME_JSON}}}', [ROME]),
    (LLAMA, '<|python_tag|>{"name": "weather_now", "parameters": {}}', [NOW]),
    (
        QWEN,
        '<tool_call>\n<function=weather>\n<parameter=city>\nRo"me\n</parameter>\n<parameter=days>\n'
        '2\n</parameter>\n<parameter=tags>\n["é"]\n</parameter>\n</function>\n</tool_call>\n'
        "<tool_call>\n<function=weather_now>\n</function>\n</tool_call>",
        [ROME, NOW],
    ),
    (
        MINISTRAL,
        f"[TOOL_CALLS]weather[ARGS]{ROME_JSON}[TOOL_CALLS]weather_now[ARGS]{{}}",
        [ROME, NOW],
    ),
    (MISTRAL, f"[TOOL_CALLS]weather[CALL_ID]call00001[ARGS]{ROME_JSON}", [ROME]),
    (
        NEMO,
        f'[TOOL_CALLS][{{"name": "weather", "arguments": {ROME_JSON}, "id": "call00001"}}]',
        [ROME],
    ),
    (
        GEMMA,
        '<|tool_call>call:weather{city:<|"|>Ro"me<|"|>,days:2,tags:[<|"|>é<|"|>]}<tool_call|>'
        "<|tool_call>call:weather_now{}<tool_call|>",
        [ROME, NOW],
    ),
    (GPT_OSS, f" to=functions.weather<|channel|>commentary json<|message|>{ROME_JSON}", [ROME]),
    (
        GPT_OSS,
        "<|channel|>commentary to=functions.weather_now <|constrain|>json<|message|>{}",
        [NOW],
    ),
    (
        "LFM2.5-8B-A1B",
        '<|tool_call_start|>[weather(city="Ro\\"me", days=2, tags=["é"]), weather_now()]'
        "<|tool_call_end|>",
        [ROME, NOW],
    ),
    (
        "ibm-granite-granite-3.3-2B-Instruct",
        '<|tool_call|>[{"name": "weather_now", "arguments": {}}]',
        [NOW],
    ),
]


@pytest.mark.parametrize(("name", "reply", "calls"), CALLS)
def test_calls_have_the_syntax_that_the_model_was_trained_on(name, reply, calls):
    model, (thought, _) = published_model(name), THOUGHTS.get(name, ("", ""))
    required = Toolbox(TOOLBOX.tools, required=True)
    for fields in (
        {"toolbox": TOOLBOX},
        {"toolbox": required},
        {"toolbox": TOOLBOX, "constraint": PERSON},
    ):
        assert model.parse(reply, thinking=False, **fields) == ("", "", calls)
        if thought:
            assert model.parse(thought + reply, thinking=True, **fields) == ("Hm.", "", calls)
        assert not model.allows(reply[:-2], thinking=False, **fields)
    assert not model.allows(reply.replace("weather", "wether"), thinking=False, toolbox=required)
    single = Toolbox(TOOLBOX.tools, several=False)
    assert model.allows(reply, thinking=False, toolbox=single) == (len(calls) == 1)
    assert "You can call these functions" not in model.text(toolbox=TOOLBOX)


def test_a_model_whose_calls_have_no_tag_can_still_answer_in_json():
    model, answer = published_model(LLAMA), '{"name": "weather"}'
    assert model.parse(answer, toolbox=TOOLBOX) == ("", answer, [])
    assert model.parse(answer, toolbox=TOOLBOX, constraint=PERSON) == ("", answer, [])
    assert not model.allows('{"name": "weather", "parameters": {"town": 1}}', toolbox=TOOLBOX)


def test_earlier_calls_are_written_out_for_a_template_that_only_shows_tools():
    model = published_model("LFM2.5-Instruct", "<|tool_call_start|>", "<|tool_call_end|>")
    call = Message("assistant", "", tool_calls=(ToolCall("1", "weather", {"city": "Rome"}),))
    text = model.text([*ASK, call, Message("tool", "21")], toolbox=TOOLBOX)
    assert '«<|tool_call_start|>»[weather(city="Rome")]«<|tool_call_end|>»' in text
    assert "tool\n21" in text


@pytest.mark.parametrize(("key", "is_keyed"), [("b>", True), ("a>", False), ("a>\n", False)])
def test_keys_that_a_syntax_would_confuse_are_written_as_json(key, is_keyed):
    toolbox = Toolbox((tool("f", [], **{"a": STRING, key: STRING}),))
    markup = published_model("ByteDance-Seed-OSS").prompt(toolbox=toolbox).markup
    assert bool(markup.calls[0].keyed) == is_keyed


def test_a_raw_string_may_hold_anything_and_a_missing_one_is_null():
    optional = {"anyOf": [STRING, {"type": "null"}]}
    toolbox = Toolbox((tool("save", [], code=STRING, note=optional, force={"type": "boolean"}),))
    code = ' if a < b:\n\tprint("\\n")  </tool_call>\n'
    reply = (
        f"Saving.\n\n<tool_call>\n<function=save>\n<parameter=code>\n{code}\n</parameter>\n"
        "<parameter=note>\nNone\n</parameter>\n<parameter=force>\nTrue\n</parameter>\n"
        "</function>\n</tool_call>"
    )
    _, text, calls = published_model(QWEN).parse(reply, toolbox=toolbox, thinking=False)
    assert (text, calls) == ("Saving.\n\n", [("save", {"code": code, "note": None, "force": True})])


def test_a_list_of_labels_ends_and_a_set_has_no_repeats_in_any_syntax():
    def labels(**rules):
        items = {"type": "array", "items": {"enum": ["a", "b"]}, **rules}
        return Toolbox((tool("tag", [], labels=items),))

    def gemma(count):
        return (
            "<|tool_call>call:tag{labels:[" + ",".join(['<|"|>a<|"|>'] * count) + "]}<tool_call|>"
        )

    assert published_model(GEMMA).parse(gemma(2), toolbox=labels())[2] == [
        ("tag", {"labels": ["a"] * 2})
    ]
    assert not published_model(GEMMA).allows(gemma(40), toolbox=labels())
    call = (
        "<tool_call>\n<function=tag>\n<parameter=labels>\n{}\n</parameter>\n"
        "</function>\n</tool_call>"
    )
    fields = {"toolbox": labels(uniqueItems=True), "thinking": False}
    assert published_model(QWEN).allows(call.format('["b", "a"]'), **fields)
    assert not published_model(QWEN).allows(call.format('["a", "a"]'), **fields)


def test_a_tool_whose_keys_are_not_listed_is_called_with_json():
    toolbox = Toolbox((Tool("set", '{"additionalProperties": {"type": "integer"}}'),))
    assert published_model(QWEN).prompt(toolbox=toolbox).markup.calls == (HERMES,)
    assert '{"name": "function_name"' in published_model(QWEN).text(toolbox=toolbox)


STOP = {
    "type": "object",
    "properties": {"at": {"enum": ["a", "ab"]}, "then": {"$ref": "#/$defs/stop"}},
    "required": ["at"],
    "additionalProperties": False,
}
DEMANDING = tool(
    "trip",
    ["when", "code", "route"],
    {"stop": STOP},
    when={"type": "string", "format": "date"},
    code={"type": "string", "minLength": 2, "maxLength": 4},
    seats={"type": "integer", "minimum": 1, "maximum": 9},
    route={"$ref": "#/$defs/stop"},
    again={"$ref": "#/properties/seats"},
    stops={"type": "array", "items": {"$ref": "#/$defs/stop"}, "minItems": 1},
    either={"anyOf": [{"type": "boolean"}, {"type": "string", "pattern": "^[xy]$"}]},
    **{"a b": {"type": ["string", "null"]}},
)


def test_whatever_any_model_writes_under_the_grammar_is_a_valid_call():
    fields = {"toolbox": Toolbox((DEMANDING, *TOOLBOX.tools), required=True), "thinking": False}
    schemas = {each.name: json.loads(each.parameters) for each in fields["toolbox"].tools}
    tried = set()
    for name in chat_templates():
        model = published_model(name)
        if (calls := model.prompt(**fields).markup.calls) in tried:
            continue
        tried.add(calls)
        keyed = calls[0].keyed
        closers = ['"', "}", "]", ",", "1", "trip", *filter(None, [keyed and keyed.quote])]
        closers += (
            [keyed.raw_string.close, keyed.value.close] * 2 if keyed and keyed.raw_string else []
        )
        for seed in range(3):
            reply = model.babble(seed, closers, **fields)
            found = model.read(reply, **fields)
            assert found.calls and not found.text, (name, reply)
            for call in found.calls:
                arguments = json.loads(call.arguments)
                assert jsonschema_rs.is_valid(schemas[call.name], arguments), (name, reply)
    assert len(tried) >= 30


@pytest.mark.parametrize(("vocabulary", "name"), [("gemma-4", GEMMA), ("llama-bpe", LLAMA)])
def test_with_a_real_vocabulary_tags_are_forced_as_their_own_tokens(vocabulary, name):
    model = Model(published_vocabulary(vocabulary, name))
    _, reply, calls = next(each for each in CALLS if each[0] == name)
    assert model.parse(reply, toolbox=TOOLBOX) == ("", "", calls)
    toolbox = Toolbox(TOOLBOX.tools, required=True)
    matcher = model.matcher(fast_forward=True, toolbox=toolbox)
    written = model.tokenizer.encode(reply, parse_control=True)
    tokens, steps = matcher.take_forced(), 0
    while len(tokens) < len(written):
        sampled = written[len(tokens)]
        assert tokens == written[: len(tokens)] and matcher.allows(sampled)
        tokens += [sampled, *matcher.follow(sampled)]
        steps += 1
    assert tokens == written and steps < len(written) - 5


PIECES = [
    " ",
    "\n",
    "<",
    "é",
    "a",
    '"',
    "\\",
    "{",
    "}",
    "weather",
    "Hm.",
    "<tool_call>",
    "</think>",
]


@given(st.sampled_from(CALLS), st.booleans(), st.booleans(), st.data())
def test_any_answer_is_taken_apart_the_same_however_its_bytes_arrive(case, thinking, held, data):
    name, reply, _ = case
    whole = [reply, reply[: len(reply) // 2], *THOUGHTS.get(name, ()), *TAG.findall(reply)]
    text = "".join(data.draw(st.lists(st.sampled_from(whole) | st.sampled_from(PIECES))))
    fields = {"toolbox": TOOLBOX, "thinking": thinking, "constraint": PERSON if held else None}
    assert "aa" not in published_model(name).read(text, ["aa"], **fields).text


@pytest.mark.parametrize("name", [LLAMA, *THOUGHTS])
def test_a_begun_answer_goes_on_as_text_with_no_thought(name):
    model, messages = published_model(name), (*ASK, Message("assistant", "It is"))
    opening = THOUGHTS.get(name, ("", ""))[1]
    fields = {"messages": messages, "continues": True}
    unmarked = model.text(**fields).replace("«", "").replace("»", "")
    assert unmarked.endswith(f"{opening}It is")
    for tools in ({}, {"toolbox": TOOLBOX}):
        assert model.parse(" warm.", **fields, **tools) == ("", " warm.", [])
