"""Thoughts in each model's own syntax: held by the grammar, and kept out of the answer."""

import pytest

from reame.protocol.prompts import Message
from reame_workers.markup import TAG
from tests.support.published_templates import chat_templates
from tests.support.replies import ASK, published_model
from tests.support.syntaxes import GEMMA, PERSON, THOUGHTS, TOOLBOX


@pytest.mark.parametrize("name", THOUGHTS)
def test_a_thought_never_reaches_the_answer_and_leaves_room_for_a_schema(name):
    model, thought = published_model(name), "".join(THOUGHTS[name])
    for fields in ({}, {"toolbox": TOOLBOX}):
        assert model.parse(f"{thought}Sunny.", thinking=True, **fields) == ("Hm.", "Sunny.", [])
        held = {"thinking": True, "constraint": PERSON, **fields}
        answer = '{"name": "<|end|></think>"}'
        assert model.parse(thought + answer, **held) == ("Hm.", answer, [])
        assert not model.allows(f"{thought}Sunny.", **held)


@pytest.mark.parametrize("name", THOUGHTS)
def test_a_reply_that_is_cut_after_any_token_shows_no_tag(name):
    model = published_model(name, *TAG.findall("".join(THOUGHTS[name])))
    tokens = model.reply_tokenizer.encode_fragment("".join(THOUGHTS[name]) + "Sunny.")
    for length in range(len(tokens)):
        reply = b"".join(map(model.reply_tokenizer.piece, tokens[:length])).decode()
        assert "Sunny.".startswith(model.read(reply, thinking=True).text), reply


@pytest.mark.parametrize("name", THOUGHTS)
def test_with_thinking_off_the_model_cannot_think_but_can_answer(name):
    model, (thought, opening) = published_model(name), THOUGHTS[name]
    markup = model.prompt(thinking=False).markup
    if markup.thought == "never":
        assert model.text(thinking=False) != model.text(thinking=True)
    else:
        assert not model.allows(f"{thought}{opening}Sunny.", thinking=False)
        empty = "".join(markup.syntax.thought)
        assert model.parse(f"{empty}{opening}Sunny.", thinking=False) == ("", "Sunny.", [])
    assert model.parse(f"{opening}Sunny.", thinking=False) == ("", "Sunny.", [])


def test_every_template_that_renders_a_thought_has_it_read_back():
    rendering = 0
    for name in chat_templates():
        model = published_model(name)
        turn = model.text([*ASK, Message("assistant", "Sunny.", reasoning="Hm.")], thinking=True)
        prompt = model.text(thinking=True)
        if "Hm." in turn and turn.startswith(prompt):
            reply = turn.removeprefix(prompt).partition("Sunny.")[0] + "Sunny."
            reply = reply.replace("«", "").replace("»", "")
            assert model.parse(reply, thinking=True) == ("Hm.", "Sunny.", []), name
            rendering += 1
    assert rendering >= 25


def test_a_stray_tag_or_a_second_thought_stays_out_of_the_text():
    reply = "It is<channel|> <|channel>thought\nOr?<channel|>sunny."
    assert published_model(GEMMA).parse(reply) == ("Or?", "It is sunny.", [])
    granite = published_model("ibm-granite-granite-3.3-2B-Instruct")
    reply = "<think>Hm.</think><response>Sunny.</response>"
    assert granite.parse(reply, thinking=True) == ("Hm.", "Sunny.", [])


def test_a_thought_that_only_the_vocabulary_knows_is_read_but_not_offered_under_a_schema():
    model = published_model("MiMo-VL", "<think>", "</think>")
    assert model.parse("<think>Hm.</think>Sunny.") == ("Hm.", "Sunny.", [])
    assert not model.allows('<think>Hm.\n</think>\n\n{"name": ""}', constraint=PERSON)
