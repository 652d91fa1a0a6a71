"""Listing users' data, and erasing the caches with or without it."""

import os
import pty
import shutil
import subprocess

import pytest

from bench.processes import REAME, wait_until
from tests.released.recorded import FOLDER
from tests.support.other_programs import write
from tests.support.servers import DOCUMENT, reame


@pytest.fixture
def block(home):
    """In a home with a session and a concierge, on which nothing runs."""
    (home / "arca").mkdir(parents=True)
    shutil.copy(FOLDER / "arca.sqlite", home / "arca")
    return write(home / "cache" / "blocks" / f"32-{'0' * 64}", b"KV")


def on_terminal(*arguments, typed=b""):
    """Returns the exit status, and what the terminal showed."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed)
        done = subprocess.run(
            [*REAME, *arguments],
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=terminal,
            timeout=120,
        )
        os.write(terminal, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(keyboard, 4096)
        return done.returncode, shown.decode()
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_on_a_terminal_it_asks_before_it_erases_users_data(home, block):
    status, shown = on_terminal("erase", typed=b"\n")
    assert status == 1 and str(home / "arca") in shown and "nothing was erased" in shown
    assert block.exists()
    status, shown = on_terminal("erase", "--caches")
    assert status == 0 and "?" not in shown and not block.exists()
    assert "shop" in reame("concierges").stdout
    assert on_terminal("erase", typed=b"y\n")[0] == 0
    assert reame("concierges").stdout == "No concierges.\n"


def test_yes_answers_the_question(block):
    assert on_terminal("erase", "--yes")[0] == 0
    assert reame("sessions").stdout == "No sessions.\n"


def test_erasing_the_caches_keeps_users_data(deployment):
    def stored():
        return [api.send(path).json for path in paths]

    api, box = deployment.api, deployment.fleet.directory / "box"
    session = api.send("/v1/sessions", {"messages": [{"role": "user", "content": "Hi"}]}).json
    response = api.send("/v1/responses", {"input": "Hi", "max_output_tokens": 16}).json
    schema = {"type": "object", "properties": {"mood": {"enum": ["good", "bad"]}}}
    assert api.send("/v1/tasks/mood", {"schema": schema}, method="PUT").status == 200
    paths = [f"/v1/sessions/{session['id']}", f"/v1/responses/{response['id']}", "/v1/tasks"]
    before = stored()
    api.chat("Well?", DOCUMENT)
    wait_until(lambda: api.chat("Well?", DOCUMENT).headers["X-Reame-Cache"] == "hit", "a hit")
    wait_until(lambda: any(box.glob("cache/blocks/*-*")), "blocks")

    done = reame("erase", "--caches", "--arca", deployment.arca)
    assert done.returncode == 0 and "1 running worker" in done.stdout and "Kept" in done.stdout
    assert not any(box.glob("cache/blocks/*-*")) and stored() == before
    again = api.chat("Well?", DOCUMENT)
    assert (again.headers["X-Reame-Cache"], again.cached) == ("miss", 0)


def test_concierges_are_listed_even_if_one_is_damaged(deployment):
    client = deployment.fleet.store.client
    sheet = '{"facts": ["Tea: 2", "Cake: 3"], "origins": ["https://shop.example"], "version": 1}'
    client.hset("reame:concierge:cafe", mapping={"revision": "1", "sheet": sheet})
    client.lpush("reame:unanswered:cafe", '{"question": "Any coffee?", "last_asked": 1}')
    client.hset("reame:concierge:torn", mapping={"revision": "1", "sheet": sheet[:20]})
    lines = reame("concierges", "--arca", deployment.arca).stdout.splitlines()
    assert [line.split() for line in lines] == [
        ["CONCIERGE", "LINES", "UNANSWERED", "SITES"],
        ["cafe", "2", "1", "https://shop.example"],
        ["torn", "unreadable", "-", "-"],
    ]
