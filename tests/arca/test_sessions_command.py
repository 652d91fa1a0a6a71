"""`reame sessions`."""

import json
import time

import pytest

from tests.support.servers import assert_one_line, reame

DAY_S = 86_400


@pytest.fixture
def sessions(arca, client):
    """Runs the command on six sessions, all begun 90 days ago."""

    def store(letter, *turn_ages_days, version=1):
        now = int(time.time())
        records = [{"type": "header", "version": version, "created": now - 90 * DAY_S}]
        for n, age in enumerate(turn_ages_days):
            message = {"role": "user", "content": "private"}
            turn = {"type": "turn", "id": str(n), "messages": [message], "setting": {}}
            records.append(turn | ({} if age is None else {"at": now - age * DAY_S}))
        client.rpush(f"reame:session:sess_{letter * 40}", *map(json.dumps, records))

    store("a", 90, 1)
    store("b", 90, 40)
    store("c", None, None)  # Reame 0.1 stored no time with a turn.
    store("d", 90, version=2)
    store("e", 90)
    client.set(f"reame:session-lock:sess_{'e' * 40}", "")
    store("f", None)
    return lambda *flags: reame("sessions", "--arca", f"127.0.0.1:{arca.port}", *flags)


def letters(client):
    return "".join(sorted(chr(key[-1]) for key in client.keys("reame:session:*")))


def test_it_lists_them_without_their_text(sessions, client):
    listed = sessions().stdout
    rows = {line[5]: line for line in listed.splitlines() if line.startswith("sess_")}
    assert sorted(rows) == list("abcdef") and "private" not in listed
    assert "40 days" in rows["b"] and "at most 90 days" in rows["c"] and "unreadable" in rows["d"]
    assert "aaaa" not in sessions("--idle", "2d").stdout and letters(client) == "abcdef"


def test_it_deletes_only_those_known_to_be_idle(sessions, client):
    done = sessions("--idle", "30 days", "--delete")
    assert "Deleted 2 " in done.stdout and "--undated" in done.stdout and letters(client) == "acde"
    assert sessions("--idle", "720h", "--delete", "--undated").returncode == 0
    assert letters(client) == "ade"


def test_mistakes_delete_nothing(sessions, client):
    assert_one_line(sessions("--delete"), "--idle")
    for time_given in ("30", "1 month", "-1d", "1M"):
        assert_one_line(sessions("--idle", time_given, "--delete"), "30d")
    assert letters(client) == "abcdef"
