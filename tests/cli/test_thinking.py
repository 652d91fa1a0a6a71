"""Thinking, turned on and off from a terminal, a batch, a task and a session."""

import json
import os
import pty
import subprocess

import pytest

from bench.processes import REAME
from reame.protocol.events import Finished, Text
from reame_gateway.pipeline.request import CacheControl, Started
from reame_gateway.tasks.definition import Definition
from reame_gateway.tasks.open_fields import ask_model
from reame_gateway.tasks.prompts import object_job
from tests.support.servers import assert_one_line, reame, serving
from tests.support.tiny_models import CHATML, write_gguf_model

# Its weights are random, so it never closes a thought that the template has opened.
THINKS_IF_ASKED = CHATML + "{% if add_generation_prompt and enable_thinking %}<think>{% endif %}"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thinker")
    model = write_gguf_model(folder / "thinker.gguf", "llama", THINKS_IF_ASKED)
    with serving(model, folder / "home") as api:
        api.url = f"http://127.0.0.1:{api.port}"
        yield api


def test_a_terminal_shows_the_thought_and_a_pipe_gets_only_the_answer(api):
    command = ["run", "--server", api.url, "thinker", "Hello", "--max-tokens", "12"]
    answered = reame(*command, "--no-think")
    assert (answered.returncode, answered.stderr) == (0, "") and answered.stdout.strip()
    assert_one_line(reame(*command, "--think"), "still thinking", "--no-think")
    terminal, its_end = pty.openpty()
    done = subprocess.run(
        [*REAME, *command, "--think"], input=b"", stdout=subprocess.PIPE, stderr=its_end, timeout=60
    )
    shown = os.read(terminal, 1 << 16)
    os.close(terminal), os.close(its_end)
    assert shown.startswith(b"\x1b[2mThinking: ") and done.stdout == b""


def test_a_batch_says_when_thinking_used_up_its_tokens_and_mixes_no_results(api, tmp_path):
    (source := tmp_path / "in.csv").write_text("name\nAda\n")

    def batch(output, flag):
        options = ["--server", api.url, "--prompt", "{name}", "--max-tokens", "12", flag]
        return reame("batch", source, "-o", tmp_path / output, *options)

    assert batch("on.csv", "--think").returncode == 3
    assert "still thinking" in (tmp_path / "on.csv").read_text()
    assert batch("off.csv", "--no-think").returncode == 0
    assert_one_line(batch("off.csv", "--think"), "--think changed")


def test_a_session_keeps_what_the_model_thought_and_what_the_client_sent_back(api):
    earlier = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello", "reasoning_content": "A greeting."},
    ]
    session = api.send("/v1/sessions", {"messages": earlier}).json["id"]
    reply = api.chat("And?", session_id=session, reasoning_effort="high").json
    thought = reply["choices"][0]["message"]["reasoning_content"]
    stored = api.send(f"/v1/sessions/{session}").json["messages"]
    assert [each.get("reasoning_content") for each in stored] == [
        None,
        "A greeting.",
        None,
        thought,
    ]


def test_a_task_keeps_its_choice(api):
    schema = {"type": "object", "properties": {"note": {"type": "string"}}}
    api.send("/v1/tasks/notes", {"schema": schema, "thinking": True}, method="PUT")
    assert api.send("/v1/tasks/notes").json["thinking"] is True


@pytest.mark.parametrize(("choice", "thinks"), [(None, False), (False, False), (True, True)])
async def test_a_task_thinks_only_if_it_says_so(choice, thinks):
    async def serve(request):
        yield Started("model")
        yield Text(json.dumps(request.job.prompt.thinking))
        yield Finished(("stop",), 1, 0, 1)

    job, definition = object_job("", {}, [], "row"), Definition({}, thinking=choice)
    assert (await ask_model(serve, definition, job, CacheControl()))[0] is thinks
