"""Runs `reame batch` in this process, in a folder of its own, against a stand-in for a model."""

import json
from types import SimpleNamespace

import pytest

from reame.cli.main import reame
from tests.support.endpoint import mock_endpoint


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(folder, capsys):
    def run(*arguments):
        status = 0
        try:
            reame(list(map(str, arguments)), standalone_mode=False)
        except SystemExit as ending:
            status = ending.code
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, told=printed.err)

    return run


@pytest.fixture(scope="module")
def endpoint():
    with mock_endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def ask(run, endpoint):
    """`answer` turns a prompt into text or an object. `asked` has the prompts that were sent."""

    def ask(
        *flags, source="in.csv", output="out.csv", prompt="{name}", answer=str.upper, end="stop"
    ):
        def behave(body):
            content = answer(body["messages"][-1]["content"])
            message = {"content": json.dumps(content) if isinstance(content, dict) else content}
            return 200, json.dumps(
                {"choices": [{"message": message, "finish_reason": end}]}
            ).encode()

        endpoint.calls, endpoint.behave = [], behave
        done = run(
            "batch", source, "-o", output, "--server", endpoint.url, "--prompt", prompt, *flags
        )
        done.asked = sorted(body["messages"][-1]["content"] for *_, body in endpoint.calls)
        return done

    return ask
