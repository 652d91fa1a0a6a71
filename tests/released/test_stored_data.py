"""What users stored with the released Reame opens whole."""

import csv
import json
import shutil
import sqlite3

import pytest

from tests.released.recorded import EXCHANGES, FOLDER, WIRE, assert_keeps, recorded
from tests.support.servers import reame

SHOWN = recorded("arca.json")
SESSION = next(path for path in SHOWN if "sessions" in path)


def test_a_concierge_keeps_its_facts_and_its_unanswered_questions(upgraded):
    for path in ("/v1/concierge/shop", "/v1/concierge/shop/unanswered"):
        stored = {field: value for field, value in SHOWN[path].items() if field != "warning"}
        assert_keeps(upgraded.send(path).json, stored)
    assert len(SHOWN["/v1/concierge/shop/unanswered"]["data"]) > 1
    found = upgraded.send("/v1/concierge/shop/ask", {"question": "How much is oak parquet?"})
    assert found.json["facts"] == ["Oak parquet: €80 per m²"]


def test_a_session_keeps_its_turns_tools_salt_and_snapshot(upgraded):
    assert_keeps(upgraded.send(SESSION).json, SHOWN[SESSION])
    assert upgraded.send(f"{SESSION}/load", {}).status == 200
    saved = next(json.loads(each["job"]) for each in WIRE["jobs"] if '"snapshot"' in each["job"])
    loaded = next(job for *_, job in upgraded.worker.calls[::-1] if job.get("salt"))
    assert [loaded[key] for key in ("prompt", "toolbox", "salt")] == [
        saved[key] for key in ("prompt", "toolbox", "salt")
    ]
    kept = SHOWN[SESSION]["messages"][: SHOWN[SESSION]["saved_messages"]]
    assert_keeps(upgraded.send(SESSION).json["messages"], kept)


def test_a_session_keeps_its_model_and_its_choice_of_thinking(upgraded):
    session, model = "sess_" + "b" * 40, "smollm2-135m-Q8_0"
    upgraded.fleet.store.client.rpush(
        f"reame:session:{session}",
        '{"type":"header","version":1,"created":1700000000}',
        '{"type":"turn","id":"1","messages":[{"role":"user","content":"Plan"}],'
        f'"setting":{{"model":"{model}","thinking":false}}}}',
        '{"type":"saved"}',
    )
    shown = upgraded.send(f"/v1/sessions/{session}/load", {}).json
    assert (shown["model"], shown["saved_messages"]) == (model, 1)
    assert any(
        job.get("thinking") is False and job.get("warm") for *_, job in upgraded.worker.calls
    )


@pytest.mark.parametrize("name", ["chat", "sampling", "logprobs", "tools", "conclave", "embed"])
def test_a_stored_answer_or_embedding_is_not_computed_again(upgraded, name):
    exchange, jobs = EXCHANGES[name], len(upgraded.worker.calls)
    reply = upgraded.send(exchange["route"], exchange["body"])
    assert json.loads(exchange["job"]) not in [job for *_, job in upgraded.worker.calls[jobs:]]
    assert_keeps(reply.json, json.loads(exchange["reply"]), {"id", "created", "cached_tokens"})


def test_records_of_a_newer_release_are_refused_and_left_alone(upgraded):
    store, session = upgraded.fleet.store.client, "sess_" + "a" * 40
    store.rpush(f"reame:session:{session}", '{"type":"header","version":2,"created":1}')
    sheet = store.hget("reame:concierge:shop", "sheet").replace(b'"version":1', b'"version":99')
    store.hset("reame:concierge:newer", mapping={"revision": "2", "sheet": sheet})
    for path in (f"/v1/sessions/{session}", "/v1/concierge/newer"):
        assert "newer Reame" in upgraded.send(path).json["error"]["message"]
    assert store.llen(f"reame:session:{session}") == 1
    assert store.hget("reame:concierge:newer", "sheet") == sheet


def test_a_nuc_file_gives_the_same_answers_and_the_archive_drafts_them(box):
    tiny = recorded("tiny.json")
    assert box.archived_at_start == tiny["archived"]
    for answer in tiny["answers"]:
        assert box.send("/v1/chat/completions", answer["body"]).text == answer["text"]
    (stats,) = box.workers().values()
    assert stats["drafts"]["corpus"]["accepted"] + stats["drafts"]["corpus"]["withheld_right"] > 20


@pytest.fixture
def batch(tmp_path, monkeypatch):
    """Resumes a batch of six rows, and returns the three replies that it had stored."""
    monkeypatch.chdir(shutil.copytree(FOLDER / "batch", tmp_path / "batch"))

    def resume(output, *flags):
        progress = sqlite3.connect(f"{output}.progress")
        stored = [json.loads(body) for (body,) in progress.execute("SELECT body FROM results")]
        progress.close()
        arguments = recorded("batch/commands.json")[output]
        done = reame("batch", *arguments, "-o", output, *flags, server_api_key="key")
        assert done.returncode == 0 and "6 of 6 rows" in done.stderr, done.stderr
        assert len(stored) == 3
        return stored

    return resume


def rows_of(name, **dialect):
    with open(name, newline="", encoding="utf-8-sig") as file:  # noqa: PTH123
        return list(csv.DictReader(file, **dialect))


def test_an_interrupted_table_computes_only_the_rest(box, batch):
    before = box.counters()["requests"]
    batch("table.csv", "--server", f"127.0.0.1:{box.port}")
    rows = rows_of("table.csv")
    assert [row["name"] for row in rows] == [
        row["name"] for row in rows_of("in.csv", delimiter=";")
    ]
    assert {row["kind"] for row in rows} <= {"food", "tool"}
    assert box.counters()["requests"] - before == 3


def test_an_interrupted_file_of_openai_calls_keeps_its_replies(box, batch, tmp_path):
    stored = batch("calls.jsonl", "--server", f"127.0.0.1:{box.port}")
    lines = (tmp_path / "batch/calls.jsonl").read_bytes().splitlines()
    replies = [json.loads(line)["response"]["body"] for line in lines]
    assert len(replies) == 6 and all(reply in replies for reply in stored)


def test_a_limited_batch_on_a_local_model_keeps_its_sampled_answers(box, batch):
    earlier = rows_of("sampled.tsv", delimiter="\t")
    batch("sampled.tsv", "--model", box.home / "tiny.nuc")
    assert_keeps(rows_of("sampled.tsv", delimiter="\t")[:3], earlier)
