"""Tool calls and thoughts: in the prompt, under the grammar, and taken out of the answer."""

import json

import pytest

from reame.errors import RequestError
from reame.protocol.events import CallPiece
from reame.protocol.jobs import Constraint, Sampling
from reame.protocol.prompts import Message, Tool, Toolbox, ToolCall
from reame_workers.markup import format_calls
from reame_workers.text.prompts import PromptBuilder
from tests.support.rig import Rig, job_of
from tests.support.scripted import TEMPLATE, ByteTokenizer, ScriptedBackend, replying

ASK = (Message("user", "Weather?"),)
CITY = {"type": "object", "properties": {"city": {"$ref": "#/$defs/c"}}, "required": ["city"]}
WEATHER = Tool("weather", json.dumps(CITY | {"$defs": {"c": {"enum": ["Rome", "Oslo"]}}}), "Looks.")
NOTE = Tool("note", '{"properties": {"text": {"type": "string", "format": "unheard-of"}}}')
TOOLS = (WEATHER, NOTE)


def format_call(name, arguments):
    return format_calls([ToolCall("", name, json.loads(arguments))])


ROME = format_call("weather", '{"city": "Rome"}')
REASONING = TEMPLATE + "{# </think> #}{% if enable_thinking is false %}<think></think>{% endif %}"
NATIVE = (
    "{% for tool in tools or [] %}native {{ tool | tojson }}{% endfor %}"
    "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}{% for c in m.tool_calls %}"
    '<tool_call>\n{"name": "{{ c.function.name }}", "arguments": '
    "{{ c.function.arguments | tojson }}}\n</tool_call>{% endfor %}</s>{% endfor %}"
)
# Every part of a reply has a header, and the model has never seen a call as JSON.
CHANNELS = (
    "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
    "{% for m in messages %}<s>{{ m.role }}:{% if m.role != 'assistant' %}{{ m.content }}{% else %}"
    "{% if m.thinking %}<aside>{{ m.thinking }}<over>{% endif %}"
    "{% if m.content %}<aloud>{{ m.content }}{% endif %}"
    "{% for c in m.tool_calls %}<do>{{ c.function.name }}"
    "{% for key, value in c.function.arguments.items() %}<key>{{ key }}<is>{{ value }}<end>"
    "{% endfor %}<done>{% endfor %}{% endif %}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)


def ask(reply, template=TEMPLATE, **fields):
    backend = ScriptedBackend(replying(reply), context=2048)
    return Rig(backend, ByteTokenizer(template)).ask(ASK, 400, **fields)


def prompt(template, messages, tokenizer=None, **fields):
    builder = PromptBuilder(tokenizer or ByteTokenizer(template), ScriptedBackend().traits)
    return builder.build(job_of(messages, **fields))


def spelled(built):
    return bytes(min(token, 255) for token in built.tokens).decode("latin-1")


def test_with_auto_the_model_may_just_answer():
    run = ask("It is <tool> sunny.", toolbox=Toolbox(TOOLS))
    assert (run.text, run.whole().calls, run.end.reasons) == ("It is <tool> sunny.", (), ("stop",))


def test_calls_may_follow_text_and_each_other_and_hold_tags_and_stop_strings():
    arguments = '{"text": "END }\\n</tool_call> <tool_call>"}'
    reply = f"Let me see.{ROME}\n{format_call('note', arguments)}"
    run = ask(reply, toolbox=Toolbox(TOOLS), stop=("END",))
    assert (run.text, run.end.reasons) == ("Let me see.", ("tool_calls",))
    assert run.whole().calls == (
        CallPiece(0, "weather", '{"city": "Rome"}'),
        CallPiece(1, "note", arguments),
    )
    assert len(ask(reply, toolbox=Toolbox(TOOLS, several=False)).whole().calls) == 1


@pytest.mark.parametrize("wish", ["Hello.", format_call("weather", '{"town": 3}'), "<tool_call>[x"])
def test_a_required_call_is_valid_whatever_the_model_would_write(wish):
    run = ask(wish, toolbox=Toolbox(TOOLS, required=True, only=("weather",), several=False))
    ((_, name, arguments),) = [(c.index, c.name, c.arguments) for c in run.whole().calls]
    assert name == "weather" and json.loads(arguments)["city"] in ("Rome", "Oslo")


def test_a_call_that_the_model_begins_on_its_own_is_valid_too():
    run = ask('<tool_call>[{"name": "wether"}]', toolbox=Toolbox((WEATHER,), several=False))
    assert json.loads(run.whole().calls[0].arguments)["city"] in ("Rome", "Oslo")


def test_with_a_schema_too_the_answer_is_either_a_call_or_valid():
    fields = {
        "toolbox": Toolbox(TOOLS),
        "constraint": Constraint(
            "json_schema", NOTE.parameters.replace(', "format": "unheard-of"', "")
        ),
    }
    assert ask(ROME, **fields).whole().calls
    assert ask('{"text": "<tool_call>"}', **fields).text == '{"text": "<tool_call>"}'


def test_a_template_without_tools_is_told_about_them_and_their_results():
    call = Message("assistant", "", tool_calls=(ToolCall("1", "weather", {"city": "Rome"}),))
    history = (*ASK, call, Message("tool", "21</s>", tool_call_id="1"))
    text = spelled(prompt(TEMPLATE, history, toolbox=Toolbox((WEATHER,))))
    assert "Looks." in text and ROME in text and "user:The function returned: 21</s>\n" in text
    native = spelled(prompt(NATIVE, history, toolbox=Toolbox((WEATHER,))))
    assert native.startswith("native ") and "tool:21</s>" in native and "You can" not in native


def test_a_template_without_a_system_role_gets_the_tools_in_the_first_turn():
    strict = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    assert "user:You can call" in spelled(prompt(strict + TEMPLATE, ASK, toolbox=Toolbox(TOOLS)))


def test_thinking_comes_apart_from_the_answer_and_is_counted():
    run = ask("<think>\nEND of doubt</think>\n\nSunny. END more", REASONING, stop=("END",))
    assert (run.whole().reasoning, run.text) == ("END of doubt", "Sunny. ")
    assert 12 <= run.end.reasoning_tokens < run.end.completion_tokens


def test_a_template_may_open_the_thought_and_a_request_may_forbid_it():
    opening = TEMPLATE + "<think>\n"
    assert prompt(opening, ASK).markup.thought == "begun"
    assert prompt(opening, ASK, thinking=False).markup.thought == "never"
    assert prompt(REASONING, ASK, thinking=False).markup.thought == "never"
    assert ask("<think>a</think>b").text == "<think>a</think>b", "this model does not reason"


def test_a_schema_or_a_required_call_leaves_room_to_think_first():
    choice = Constraint("choice", '["yes", "no"]')
    run = ask("<think>Not {JSON}.</think>\n\nno", REASONING, constraint=choice)
    assert (run.whole().reasoning, run.text) == ("Not {JSON}.", "no")
    run = ask(f"<think>Ask.</think>\n\n{ROME}", REASONING, toolbox=Toolbox(TOOLS, required=True))
    assert (run.whole().reasoning, run.text, len(run.whole().calls)) == ("Ask.", "", 1)


@pytest.mark.parametrize("streamed", [True, False])
def test_a_syntax_that_nobody_has_described_is_found_from_the_template(streamed):
    run = ask("<aside>Hm.<over><aloud>Sunny.", CHANNELS, streamed=streamed)
    assert (run.whole().reasoning, run.text, run.end.reasons) == ("Hm.", "Sunny.", ("stop",))
    reply = "<aside>Ask.<over><do>weather<key>city<is>Oslo<end><done>"
    run = ask(reply, CHANNELS, toolbox=Toolbox(TOOLS), streamed=streamed)
    assert (run.whole().reasoning, run.text, run.end.reasons) == ("Ask.", "", ("tool_calls",))
    assert run.whole().calls == (CallPiece(0, "weather", '{"city": "Oslo"}'),)


def test_logprobs_are_those_of_the_answer_alone():
    for template, reply in [
        (REASONING, "<think>\nHm.</think>\n\nSì."),
        (CHANNELS, "<aside>Hm.<over><aloud>Sì."),
    ]:
        logprobs = ask(reply, template, logprobs=0).whole().logprobs
        assert b"".join(each.piece for each in logprobs).decode() == "Sì."


def test_a_model_without_a_switch_has_its_thought_closed_at_once():
    backend = ScriptedBackend(replying("<aside>Hm.<over><aloud>No.", "<aside><over><aloud>Yes."))
    run = Rig(backend, ByteTokenizer(CHANNELS)).ask(ASK, 99, thinking=False)
    assert (run.whole().reasoning, run.text) == ("", "Yes.")


def test_a_suffix_uses_the_fill_in_the_middle_tokens_and_stays_text():
    tokenizer = ByteTokenizer()
    with pytest.raises(RequestError, match="fill-in-the-middle"):
        prompt(None, "a", tokenizer, suffix="b")
    tokenizer.infill_tokens = (1, 2, 3)
    assert list(prompt(None, "a", tokenizer, suffix="<s>").tokens) == [1, 97, 2, *b"<s>", 3]


def test_a_warmed_prompt_is_restored_to_its_last_token():
    messages, sampling = (Message("user", "The price list. " * 5),), Sampling()
    Rig().ask(messages, None, sampling, warm=True)
    end = Rig().ask(messages, None, sampling, warm=True).end
    assert end.prompt_tokens % 8 > 1 and end.cached_tokens == end.prompt_tokens - 1


def test_a_call_that_is_cut_in_its_closing_tag_keeps_its_arguments():
    rig = Rig(ScriptedBackend(replying(ROME)))
    run = rig.ask(ASK, len(ROME) - 5, toolbox=Toolbox((WEATHER,)))
    assert (run.whole().calls[0].arguments, run.end.reasons) == ('{"city": "Rome"}', ("length",))
