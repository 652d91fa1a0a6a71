"""A worker's answers under a schema: what the model reads, sets, and the token limit."""

import json
import re

import jsonschema_rs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reame.errors import RequestError
from reame.protocol.jobs import Sampling
from reame.protocol.prompts import Message, Tool, Toolbox
from tests.support.grammars import constraint_of
from tests.support.rig import Rig, plain_rig
from tests.support.scripted import ByteTokenizer, ScriptedBackend, reciting, repetitive

TEXT = {"type": "string"}
NOTE = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "description": "What the note is about"},
        "tags": {"type": "array", "items": TEXT, "uniqueItems": True},
        "mood": {"enum": ["calm", "cross"]},
        "day": {"type": "string", "format": "date"},
    },
    "required": ["title", "tags", "mood", "day"],
}
OUTLINE = """Reply with a JSON object with these keys:
- "title": What the note is about (string)
- "tags" (list of string)
- "mood" ("calm" or "cross")
- "day" (date string)"""
WHOLE_NOTE = '{"title": "A long day at sea", "tags": ["a"], "mood": "cross", "day": "2024-02-29"}'
HI = Message("user", "Hi")


def prompt_of(messages, constraint=None, rig=None):
    run = (rig or Rig()).submit(tuple(messages), 60, constraint=constraint or constraint_of(NOTE))
    tokens = run.sequence.tokens[: run.sequence.prompt_length]
    return b"".join(map(ByteTokenizer().piece, tokens)).decode()


def test_the_schema_ends_the_system_prompt_so_that_requests_share_it():
    assert prompt_of([HI]) == f"system:{OUTLINE}user:Hiassistant:"
    rig, system = Rig(), Message("system", "Be brief.")
    rig.ask((system,), warm=True, constraint=constraint_of(NOTE))
    run = rig.ask((system, HI), 60, constraint=constraint_of(NOTE))
    assert run.end.cached_tokens > len(f"system:Be brief.\n\n{OUTLINE}")


def test_a_chat_that_began_in_prose_keeps_its_history():
    chat = [HI, Message("assistant", "Hello"), Message("user", "Sum up")]
    assert prompt_of(chat) == f"user:Hiassistant:Hellouser:Sum up\n\n{OUTLINE}assistant:"
    assert prompt_of([HI, Message("assistant", WHOLE_NOTE), HI]).startswith(f"system:{OUTLINE}")


def test_a_prompt_that_carries_the_schema_is_left_alone():
    accented = {"properties": {"città": {"description": "Un nome,\nper favore"}}}
    keys = "Give title, tags, mood (calm/cross) and day."
    for schema, text in [
        (NOTE, json.dumps(NOTE, indent=2)),
        (NOTE, f"{keys} The title is what the note is about."),
        (accented, json.dumps(accented)),
        ({"type": "object"}, "Hi"),
    ]:
        assert prompt_of([Message("user", text)], constraint_of(schema)) == f"user:{text}assistant:"
    assert OUTLINE in prompt_of([Message("user", keys)])


def test_a_request_overrides_the_setting_and_the_setting_changes_the_fingerprint():
    hiding = Rig(model={"show_schema": False})
    assert OUTLINE not in prompt_of([HI], rig=hiding)
    assert OUTLINE in prompt_of([HI], constraint_of(NOTE, shown=True), hiding)
    assert OUTLINE not in prompt_of([HI], constraint_of(NOTE, shown=False))
    assert hiding.worker.card().fingerprint != Rig().worker.card().fingerprint


def test_the_schema_is_left_out_where_it_would_take_the_answers_room():
    assert prompt_of([HI], rig=Rig(ScriptedBackend(context=200))) == "user:Hiassistant:"


def test_nested_and_recursive_objects_are_outlined_once():
    person = {
        "description": "Someone in the family",
        "properties": {
            "age": {"type": ["integer", "null"], "minimum": 0, "maximum": 120},
            "children": {"items": {"$ref": "#/$defs/Person"}},
        },
        "required": ["age"],
    }
    schema = {"properties": {"head": {"$ref": "#/$defs/Person"}}, "$defs": {"Person": person}}
    assert prompt_of([HI], constraint_of(schema)).splitlines()[1:] == [
        '- "head": Someone in the family (object, optional)',
        '  - "age" (null or integer from 0 to 120)',
        '  - "children": Someone in the family (list of object, optional)',
        '    - the same keys as "head"',
        "Write null for a value that is not given.user:Hiassistant:",
    ]


def test_json_is_closed_at_every_limit_that_it_fits_in_and_says_that_it_was_cut():
    rig = Rig(ScriptedBackend(reciting(WHOLE_NOTE)))
    shortest = len('{"title": "", "tags": [], "mood": "calm", "day": "2024-02-29"}')
    for limit in range(shortest, len(WHOLE_NOTE)):
        run = rig.ask(">", limit, constraint=constraint_of(NOTE))
        assert jsonschema_rs.is_valid(NOTE, json.loads(run.text), validate_formats=True)
        assert run.end.reasons == ("length",) and run.end.completion_tokens <= limit
    whole = rig.ask(">", len(WHOLE_NOTE), constraint=constraint_of(NOTE))
    assert (whole.text, whole.end.reasons) == (WHOLE_NOTE, ("stop",))
    assert rig.ask(">", 20, constraint=constraint_of(NOTE)).text == WHOLE_NOTE[:20]


def test_json_that_the_context_closes_is_marked_so_that_it_is_not_stored():
    run = Rig(ScriptedBackend(context=90)).ask(">", None, constraint=constraint_of(NOTE))
    assert json.loads(run.text)["title"] and run.end.cut_by_context


def test_candidates_that_were_closed_still_vote():
    run = Rig().ask(">", 80, constraint=constraint_of(NOTE), candidates=3)
    assert json.loads(run.text)["title"] and run.end.vote.votes >= 1


def test_a_tool_call_that_is_cut_short_is_not_made_to_look_whole():
    toolbox = Toolbox((Tool("note", json.dumps(NOTE)),), required=True)
    rig = Rig(ScriptedBackend(context=2048))
    run = rig.ask((HI,), 150, toolbox=toolbox, constraint=constraint_of(NOTE))
    assert run.end.reasons == ("length",)
    assert re.fullmatch('{"title": "[a-z]+', run.whole().calls[0].arguments)


def listing(tokens, state):
    """A model that writes short strings of two letters, and seldom ends a list."""
    logits = repetitive(tokens, state)
    logits[ord("c") : ord("z") + 1] = -30
    logits[list(b'",]')] = np.random.default_rng(state).normal([4, 4, 0], 2)
    return logits


@settings(max_examples=25)
@given(
    st.integers(62, 130), st.sampled_from([0, 1.5]), st.sampled_from([None, 1]), st.integers(0, 3)
)
def test_drafts_and_forced_tokens_change_neither_a_closing_nor_a_set(limit, heat, logprobs, seed):
    rig, plain = Rig(ScriptedBackend(listing)), plain_rig(ScriptedBackend(listing))
    sampling = Sampling(heat, frequency_penalty=0.1, seed=seed)
    job = {"sampling": sampling, "constraint": constraint_of(NOTE)}
    expected = plain.ask(f"note {seed}", limit, **job)
    assert jsonschema_rs.is_valid(NOTE, json.loads(expected.text))
    for _ in range(2):
        run = rig.ask(f"note {seed}", limit, logprobs=logprobs, **job)
        assert (run.answer, run.end.reasons) == (expected.answer, expected.end.reasons)
        assert len(run.whole().logprobs) == (len(run.answer) if logprobs else 0)


@pytest.mark.parametrize(
    "items", [TEXT, {"type": "integer"}, {"enum": [f"label {number}" for number in range(70)]}]
)
def test_a_model_that_repeats_itself_still_writes_a_set(items):
    schema = {"type": "array", "items": items, "uniqueItems": True, "minItems": 4, "maxItems": 5}
    backend = ScriptedBackend(lambda *_: np.array([c in b'",' for c in range(256)] + [0, 0], "f4"))
    values = json.loads(Rig(backend).ask("go", 200, constraint=constraint_of(schema)).text)
    assert len(values) == len(set(values)) == 5


def test_strict_refuses_what_would_be_loosened_and_names_it():
    schema = {"properties": {"code": {"pattern": r"(.)\1"}}}
    assert Rig().submit("go", constraint=constraint_of(schema)).request.loosened == ("pattern",)
    with pytest.raises(RequestError, match="the `pattern` at #/properties/code"):
        Rig().submit("go", constraint=constraint_of(schema, strict=True))
    toolbox = Toolbox((Tool("check", json.dumps(schema), strict=True),))
    with pytest.raises(RequestError, match="in the tool 'check', `strict`"):
        Rig().submit((HI,), toolbox=toolbox)
