"""What a client has in hand leads to its request's line in the log."""

import re

import pytest

from tests.support.servers import chat_body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/v1/chat/completions", chat_body("Hi")),
        ("/v1/completions", {"prompt": "Hi", "max_tokens": 2}),
        ("/v1/responses", {"input": "Hi", "max_output_tokens": 16, "store": False}),
        ("/v1/messages", chat_body("Hi")),
    ],
)
def test_the_line_has_the_answers_id(deployment, route, body, stream):
    reply = deployment.api.send(route, body | {"stream": stream})
    assert deployment.logged(reply)["id"] == re.search(r'"id":"(.+?)"', reply.body.decode())[1]


def test_the_callers_id_is_logged_and_returned(deployment):
    completion = deployment.api.openai.chat.completions.create(
        model="reame", extra_headers={"X-Request-Id": "order-17/a"}, **chat_body("Hi")
    )
    assert completion._request_id == "order-17/a"
    refused = deployment.api.chat("Hi", headers={"X-Request-Id": "order-18"}, temperature="hot")
    assert deployment.logged(refused).items() >= {"request_id": "order-18", "status": 400}.items()


def test_a_request_without_an_id_gets_its_own(deployment):
    ids = {deployment.api.send("/health").headers["X-Request-Id"] for _ in range(2)}
    assert len(ids) == 2 and all(re.fullmatch("req_[0-9a-f]{24}", each) for each in ids)


@pytest.mark.parametrize(
    ("offered", "kept"),
    [
        (b'a" status=200\tb', "a%22%20status=200%09b"),
        ("caffè\u202e".encode(), "caff%C3%A8%E2%80%AE"),
        (b"\x9b2J\xff", "%9B2J%FF"),
        (b"x" * 4000, "x" * 200),
    ],
    ids=["quotes", "unicode", "not UTF-8", "long"],
)
def test_the_callers_id_stays_text(deployment, offered, kept):
    reply = deployment.api.chat("Hi", headers={"X-Request-Id": offered})
    assert reply.status == 200 and deployment.logged(reply)["request_id"] == kept


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/v1/models", 404),
        ("/v1/tasks/absent", 404),
        ("/v1/completions", 405),
        ("/a%0A%1B%5B2Jb", 404),
    ],
)
def test_a_path_that_was_not_found_is_logged_without_its_query(deployment, path, status):
    line = deployment.logged(deployment.api.send(f"{path}?q=private"))
    assert (line["method"], line["path"], line["status"]) == ("GET", path, status)
