"""Ollama's API through its own client."""

import json

import ollama
import pytest

from reame.protocol.jobs import Sampling
from reame.protocol.prompts import TextPrompt
from tests.support.stand_in import ANSWER, KEY, MODEL, PLACE, PLACE_SCHEMA, THOUGHT, turns

TAGGED = f"{MODEL}:latest"


def weather(city: str, days: int | str | None = None):
    """The weather.

    Args:
        city: Where.
    """


@pytest.fixture(scope="module")
def client(gateway):
    return ollama.Client(gateway.url, headers={"Authorization": f"Bearer {KEY}"})


def asking(text):
    return [{"role": "user", "content": text}]


def test_a_chat_has_its_thinking_text_and_figures(client, gateway):
    reply = client.chat(TAGGED, asking("Weather?"))
    assert (reply.model, reply.message.thinking, reply.message.content) == (TAGGED, THOUGHT, ANSWER)
    assert (reply.done_reason, reply.prompt_eval_count, reply.eval_count) == ("stop", 30, 9)
    assert reply.total_duration >= reply.prompt_eval_duration > 0 < reply.eval_duration
    assert gateway.worker.jobs[-1].sampling == Sampling(0.8, top_p=0.9, top_k=40)
    assert client.chat(MODEL, asking("Weather?"), think=False).message.thinking is None


def test_a_stream_is_the_default_and_only_its_last_line_is_done(gateway):
    reply = gateway.send("/api/chat", {"model": MODEL, "messages": asking("Weather?")})
    lines = list(map(json.loads, reply.body.splitlines()))
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    assert [line["done"] for line in lines] == [False] * 4 + [True]
    assert "".join(line["message"]["content"] for line in lines) == ANSWER
    assert "".join(line["message"].get("thinking", "") for line in lines) == THOUGHT


def test_options_become_the_jobs_sampling(client, gateway):
    options = {"temperature": 0.5, "top_k": 0, "seed": 7, "repeat_penalty": 1.2, "num_ctx": 99}
    client.generate(MODEL, "Hi", options=options | {"num_predict": 5, "stop": ["\n"]})
    job = gateway.worker.jobs[-1]
    assert job.sampling == Sampling(0.5, top_p=0.9, repetition_penalty=1.2, seed=7)
    assert (job.max_tokens, job.stop) == (5, ("\n",))
    client.generate(MODEL, "Hi", options={"seed": -1, "num_predict": -1})
    assert (gateway.worker.jobs[-1].sampling.seed, gateway.worker.jobs[-1].max_tokens) == (
        None,
        None,
    )


def test_generate_is_a_chat_unless_it_is_raw_or_has_a_suffix(client, gateway):
    parts = client.generate(MODEL, "Hi", system="Be brief.", stream=True)
    assert "".join(part.response for part in parts) == ANSWER
    client.generate(MODEL, "Once", raw=True)
    client.generate(MODEL, "def f(", suffix="):")
    chat, raw, middle = gateway.worker.jobs[-3:]
    assert turns(chat) == [("system", "Be brief."), ("user", "Hi")]
    assert (raw.prompt, middle.prompt) == (TextPrompt("Once"), TextPrompt("def f(", "):"))


def test_a_function_is_called_once_and_its_result_is_tied_to_the_call(client, gateway):
    history = asking("Weather?")
    parts = list(client.chat(MODEL, history, tools=[weather], stream=True))
    (call,) = (call for part in parts for call in part.message.tool_calls or ())
    assert (call.function.name, call.function.arguments) == ("weather", {"city": "Rome"})
    schema = json.loads(gateway.worker.jobs[-1].prompt.toolbox.tools[0].parameters)
    assert schema["properties"]["days"] == {"type": ["integer", "string"]}
    history.append(client.chat(MODEL, history, tools=[weather]).message)
    history.append({"role": "tool", "tool_name": "weather", "content": "20 °C"})
    assert client.chat(MODEL, history, tools=[weather]).message.content == ANSWER
    _, assistant, tool = gateway.worker.jobs[-1].prompt.messages
    assert assistant.reasoning == THOUGHT and tool.tool_call_id == assistant.tool_calls[0].id != ""


def test_a_call_that_is_cut_short_is_left_out(client):
    reply = client.chat(MODEL, asking("run on"), tools=[weather])
    assert (reply.done_reason, reply.message.tool_calls) == ("length", None)


def test_go_clients_empty_values_mean_nothing(gateway):
    parameters = {"type": "", "required": None, "properties": None}
    tools = [{"type": "function", "function": {"name": "f", "parameters": parameters}}]
    body = {"model": "", "format": "", "options": None, "stream": False, "tools": tools}
    assert gateway.send("/api/chat", body | {"messages": asking("Hi")}).json["model"] == MODEL
    job = gateway.worker.jobs[-1]
    assert job.constraint is None and "null" not in job.prompt.toolbox.tools[0].parameters


@pytest.mark.parametrize("form", ["json", PLACE_SCHEMA])
def test_format_constrains_the_answer(client, gateway, form):
    assert client.chat(MODEL, asking("Where?"), format=form).message.content == PLACE
    expected = {"type": "object"} if form == "json" else form
    assert json.loads(gateway.worker.jobs[-1].constraint.source) == expected


def test_what_clients_ask_first(client, gateway):
    jobs = len(gateway.worker.jobs)
    assert gateway.send("/", method="HEAD").status == 200
    assert all(map(str.isdigit, gateway.send("/api/version").json["version"].split(".")))
    (listed,), (running,) = client.list().models, client.ps().models
    assert (listed.model, listed.details.parameter_size) == (TAGGED, "135M")
    assert (running.model, running.context_length) == (TAGGED, 4096)
    shown = client.show(TAGGED)
    assert shown.capabilities == ["completion", "tools", "thinking"]
    assert shown.modelinfo[f"{shown.modelinfo['general.architecture']}.context_length"] == 4096
    assert [step.status for step in client.pull(TAGGED, stream=True)] == ["success"]
    assert client.chat(TAGGED).done_reason == "load"
    assert client.generate(TAGGED, keep_alive=0).done_reason == "unload"
    assert len(gateway.worker.jobs) == jobs
    assert gateway.chat("A listed name works here too.", model=TAGGED).text == ANSWER


def test_errors_have_ollamas_shape(client, gateway):
    def error_of(call, *arguments, **fields):
        with pytest.raises(ollama.ResponseError) as raised:
            list(call(*arguments, **fields))
        return f"{raised.value.status_code} {raised.value.error}"

    assert error_of(ollama.Client(gateway.url).list).startswith("401 The API key")
    assert error_of(client.show, "llama9").startswith("404 There is no")
    assert "`reame pull`" in error_of(client.pull, "llama9")
    assert error_of(client.chat, MODEL, asking("overload")) == "503 The queue is full."
    assert error_of(client.chat, MODEL, asking("break off"), stream=True) == "-1 It broke off."
    assert error_of(client.copy, MODEL, "other") == "404 Not Found: POST /api/copy"
    assert "`images`" in error_of(client.generate, MODEL, "Hi", images=[b"picture"])
    assert "/api/chat" in error_of(client.generate, MODEL, "Hi", context=[1, 2])
    assert "'robot'" in error_of(client.chat, MODEL, [{"role": "robot", "content": "Hi"}])
