"""What the chat in a terminal sends, and what it says besides the answer."""

import json

import pytest

from reame.batch.client import Server
from reame.cli.chat import Conversation
from tests.support.endpoint import mock_endpoint

CUT = {"choices": [{"delta": {"content": "Once upon"}, "finish_reason": "length"}]}


@pytest.fixture(scope="module")
def endpoint():
    with mock_endpoint() as running:
        running.behave = lambda _: (200, f"data: {json.dumps(CUT)}\n\ndata: [DONE]\n\n".encode())
        yield running


@pytest.mark.parametrize("max_tokens", [None, 2])
def test_a_cut_that_was_not_asked_for_is_noted(endpoint, capsys, max_tokens):
    Conversation(Server(endpoint.url, None, 60), {"max_tokens": max_tokens}).say("A story")
    printed = capsys.readouterr()
    assert printed.out == "Once upon\n"
    assert ("cut off" in printed.err) == (max_tokens is None)


def test_a_key_beyond_latin_1_is_sent_in_utf_8(endpoint):
    Conversation(Server(endpoint.url, "hasło", 60), {}).say("Hi")
    _, headers, _ = endpoint.calls[-1]
    assert headers["Authorization"].encode("latin-1").decode() == "Bearer hasło"
