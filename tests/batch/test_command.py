"""`reame batch`, as a process, against a real server."""

import csv
import json
import signal
import sqlite3
import tracemalloc

import pytest

from bench.processes import REAME, Process
from reame.batch.ledger import open_ledger
from reame.batch.prompt_job import PromptJob, Question
from reame.batch.sheet import SheetOptions
from reame.batching.result import Result
from reame.text.tables import TableFile
from tests.support.servers import assert_one_line, reame, serving

SCHEMA = {"properties": {"tag": {"enum": ["=fruit", "=tool"]}, "sku": {"const": -5}}}


@pytest.fixture(scope="module")
def api(tiny, tmp_path_factory):
    with serving(
        tiny, tmp_path_factory.mktemp("home"), server_parallel=2, cache_responses=False
    ) as api:
        yield api


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA | {"required": ["tag", "sku"]}))
    return tmp_path


def command(api, *more, prompt="tag {name}", output="out.csv"):
    return [
        "batch",
        "in.csv",
        "-o",
        output,
        "--server",
        f"127.0.0.1:{api.port}",
        "--prompt",
        prompt,
        *more,
    ]


def table(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def test_rows_keep_their_order_duplicates_are_computed_once_and_bad_ones_are_named(api, folder):
    long = "word " * 900
    (folder / "in.csv").write_text(f"sku;Name\n1;pear\n2;\n3;axe\n4;{long}\n5;pear\n=6;a;b\n")
    before = api.counters()["requests"]
    done = reame(*command(api, "--schema", "schema.json"))
    header, *rows = table(folder / "out.csv")
    assert done.returncode == 3 and api.counters()["requests"] - before == 2
    assert header == ["sku", "Name", "tag", "sku_answer", "error"]
    assert [row[0] for row in rows] == ["1", "2", "3", "4", "5", "=6"]
    assert [row[3] for row in rows] == ["-5", "", "-5", "", "-5", ""]
    assert rows[0][2] == rows[4][2] in ("'=fruit", "'=tool") and "context length" in rows[3][4]
    assert all(f"in.csv, line {line}: " in done.stderr for line in (5, 7))
    assert rows[1] == ["2", "", "", "", ""]
    assert {path.stat().st_mode & 0o077 for path in folder.glob("out.*")} == {0}
    assert "ETA" in done.stderr and "saved" in done.stderr


def test_a_killed_batch_resumes_with_no_row_lost_or_doubled(api, folder):
    (folder / "in.csv").write_text("name\n" + "".join(f"item {n}\n" for n in range(150)))
    digits = {"type": "string", "pattern": "^[0-9]{30}$"}
    (folder / "schema.json").write_text(json.dumps(digits))
    arguments, before = command(api, "--schema", "schema.json"), api.counters()["requests"]
    for progress in (20, 60):
        with Process([*REAME, *arguments], folder / "log") as process:
            process.wait_until(lambda n=progress: api.counters()["requests"] > before + n, "rows")
            if progress == 20:
                process.child.send_signal(signal.SIGSTOP)
                assert_one_line(reame(*arguments), "another `reame batch`")
            process.kill()
        assert not (folder / "out.csv").exists()
    assert reame(*arguments).returncode == 0
    rows = table(folder / "out.csv")[1:]
    assert [row[0] for row in rows] == [f"item {n}" for n in range(150)]
    assert all(len(row[1]) == 30 for row in rows)
    assert api.counters()["requests"] - before <= 150 + 2 * 3


def test_a_limit_can_be_raised_but_the_question_may_not_change(api, folder):
    (folder / "in.csv").write_text("name\na\nb\nc\n")
    before, short = api.counters()["requests"], ("--max-tokens", 2)
    for limit, rows in ((("--limit", 1), 1), ((), 3), ((), 3)):
        assert reame(*command(api, *short, *limit)).returncode == 0
        assert len(table(folder / "out.csv")) - 1 == rows == api.counters()["requests"] - before
    kept = (folder / "out.csv").read_bytes()
    assert_one_line(reame(*command(api, *short, prompt="{name}?")), "the prompt changed")
    assert_one_line(reame(*command(api, *short, "--schema", "schema.json")), "the schema changed")
    assert (folder / "out.csv").read_bytes() == kept
    (folder / "out.csv").unlink()
    assert reame(*command(api, *short, prompt="{name}?")).returncode == 0
    sqlite3.connect(folder / "out.csv.progress").execute(
        "PRAGMA user_version = 2"
    ).connection.close()
    assert_one_line(reame(*command(api, *short)), "newer Reame")


def test_a_higher_max_tokens_computes_only_what_was_cut_off(api, folder):
    (folder / "in.csv").write_text("name\nq\n")
    (folder / "schema.json").write_text('{"type": "string", "pattern": "^[0-9]{30}$"}')
    before = api.counters()["requests"]
    for limit, status, requests in ((3, 3, 1), (99, 0, 2), (200, 0, 2)):
        done = reame(*command(api, "--schema", "schema.json", "--max-tokens", limit))
        assert (done.returncode, api.counters()["requests"] - before) == (status, requests)


def test_openais_batch_format_on_a_local_model(tiny, folder):
    def line(name, url="/v1/chat/completions", **body):
        body = {"model": "gpt-4o-mini", "max_tokens": 3, **body}
        return json.dumps({"custom_id": name, "method": "POST", "url": url, "body": body})

    lines = [
        line("z", messages=[{"role": "user", "content": "hi"}], stream=True),
        "{broken",
        line("a", "/v1/completions", prompt="the"),
        line("m", messages=[]),
        line("a", "/v1/completions", prompt="another"),
    ]
    (folder / "in.jsonl").write_text("\n".join(lines))
    done = reame("batch", "in.jsonl", "-o", "out.jsonl", "--model", tiny)
    chat, broken, raw, empty, twin = map(
        json.loads, (folder / "out.jsonl").read_text().splitlines()
    )
    assert done.returncode == 3 and "no model 'gpt-4o-mini'" in done.stderr
    assert (chat["custom_id"], chat["error"], chat["response"]["status_code"]) == ("z", None, 200)
    assert chat["response"]["body"]["object"] == "chat.completion"
    assert raw["response"]["body"]["object"] == "text_completion"
    assert broken["response"] is None and "Line 2" in broken["error"]["message"]
    assert empty["response"]["status_code"] == 400
    assert twin["response"] is None and "line 3 has the same custom_id" in twin["error"]["message"]
    (namesake := folder / tiny.name).write_bytes(tiny.read_bytes() + bytes(32))
    assert_one_line(
        reame("batch", "in.jsonl", "-o", "out.jsonl", "--model", namesake), "model changed"
    )


def test_mistakes_stop_it_before_any_work(api, folder):
    (folder / "in.csv").write_text("name\na\n")
    assert_one_line(reame(*command(api, prompt="{title}")), "{title}", "'name'")
    assert_one_line(reame(*command(api, output="in.csv")), "the input itself")
    assert_one_line(reame(*command(api, output="out.ods")), ".csv, .tsv or .jsonl")
    assert_one_line(reame(*command(api, "--model", "huge")), "no model 'huge'")
    (folder / "schema.json").write_text('{"type": "banana"}')
    done = reame(*command(api, "--schema", "schema.json"))
    assert done.returncode == 1 and "cannot use the schema" in done.stderr


def test_memory_does_not_grow_with_the_rows_and_like_prompts_go_together(folder):
    def peak_bytes(count):
        source, output = folder / f"{count}.csv", folder / f"{count}.jsonl"
        source.write_text(
            "name\n" + "".join(f"{'ab'[n % 2]} {n} {'x' * 99}\n" for n in range(count))
        )
        question = Question("{name}", None, None, 9, 0, 1)
        answer, starts = Result(200, {"choices": [{"message": {"content": "t"}}]}), [0, ""]
        tracemalloc.start()
        with open_ledger(output) as ledger:
            job = PromptJob(ledger, TableFile(source), question, SheetOptions())
            ledger.plan(job.plan())
            for pending in ledger.pending():
                ledger.record([(pending, answer)])
                start = pending.request["prompt"][0]
                starts = [starts[0] + (start != starts[1]), start]
            job.write(output, ())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert starts[0] == 2 and output.read_text().count('"answer":"t"') == count
        return peak

    assert peak_bytes(12_000) < 500_000, "the rows alone are 1.3 MB"
