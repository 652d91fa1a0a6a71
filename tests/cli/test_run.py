"""`reame run`, as a person and a process manager use it."""

import os
import pty
import re
import select
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from bench.processes import REAME, wait_until
from tests.support.servers import DOCUMENT, assert_one_line, endless, is_gone, reame, serving


def worker_of(api):
    (child,) = psutil.Process(api.process.child.pid).children()
    return child


def test_one_shot_with_piped_text(smollm):
    text = "The parcel goes to Zürich.\r\n".encode("utf-16")
    done = reame(
        "run", smollm, "Where does the parcel go?", "--max-tokens", 12, stdin=text, memory_kv_mb=32
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "Zürich" in done.stdout and done.stdout.endswith("\n")


def test_a_chat_remembers_edits_lines_and_survives_ctrl_c(smollm_nuc):
    def expect(marker):
        seen = b""
        while marker not in seen:
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096)
        return seen.decode(errors="replace")

    def say(keys):
        os.write(terminal, keys + b"\n")
        return expect(b"\n>>> ").partition("\n")[2]

    terminal, its_end = pty.openpty()
    environment = os.environ | {"REAME_MEMORY_KV_MB": "32", "TERM": "xterm", "INPUTRC": os.devnull}
    command = [*REAME, "run", smollm_nuc, "--max-tokens", "30"]
    with subprocess.Popen(
        command, stdin=its_end, stdout=its_end, stderr=its_end, env=environment
    ) as chat:
        try:
            expect(b">>> ")
            # Ctrl-A goes back to the start of the line.
            assert "Paris" in say(b"capital of France?\x01What is the ")
            assert "Paris" in say(b"Repeat the name of that city.")
            say(b"/clear")
            assert "Paris" not in say(b"\x1b[A\x1b[A")
            os.write(terminal, b"Write a long poem about the sea.\n")
            expect(b"sea.\r\n")
            expect(b" ")
            chat.send_signal(signal.SIGINT)
            expect(b">>> ")
            (worker,) = psutil.Process(chat.pid).children()
            os.write(terminal, b"\x04")
            assert chat.wait(30) == 0 and is_gone(worker)
        finally:
            chat.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_its_parent(tiny, home, number):
    with serving(tiny, home, model_context_length=512) as api:
        worker = worker_of(api)
        api.process.child.send_signal(number)
        status = api.process.child.wait(30)
        if number == signal.SIGKILL:
            wait_until(lambda: is_gone(worker), "the orphan to end", 10)
        assert is_gone(worker) and status == (-9 if number == signal.SIGKILL else 0)
        assert "Traceback" not in api.process.log.read_text()


def test_a_worker_that_dies_is_restarted_and_its_request_is_answered(smollm_nuc, home):
    with (
        serving(smollm_nuc, home) as api,
        api.opened("/v1/chat/completions", endless(max_tokens=150)) as waiting,
    ):
        wait_until(lambda: api.counters()["steps"] > 3, "the answer to begin")
        worker_of(api).kill()
        assert waiting.getresponse().status == 200
        assert api.counters()["retries"] == 1


def test_answers_and_prefixes_survive_a_restart_until_erased(smollm, home):
    with serving(smollm, home) as api:
        first = api.chat("Which crate is fullest?", DOCUMENT)
    assert {path.stat().st_mode & 0o077 for path in home.glob("*/**/*")} == {0}
    with serving(smollm, home) as api:
        wait_until(lambda: api.gauge("archive_tokens"), "the first run's answer to be indexed")
        again = api.chat("Which crate is fullest?", DOCUMENT)
        assert (again.text, again.headers["X-Reame-Cache"]) == (first.text, "hit")
        assert api.chat("Which crate is empty?", DOCUMENT).cached > 350
        assert "ready" in reame("status").stdout
        (home / "archive" / ".DS_Store").touch()
        assert reame("erase").returncode == 0
        assert [path.name for path in home.glob("[ac]*/*/*")] in ([], ["usage"])
        stored = [path.read_bytes() for path in home.glob("*/**/*") if path.is_file()]
        assert not any(first.text.encode() in content for content in stored)
    assert reame("erase").returncode == 0, "it needs no running server"


def test_two_runs_share_a_home_and_the_survivor_takes_over_arca(smollm_nuc, tiny, home):
    with (
        serving(tiny, home, model_context_length=512) as first,
        serving(smollm_nuc, home) as second,
    ):
        assert [[m.id for m in api.openai.models.list()] for api in (first, second)] == [
            ["tiny"],
            ["smollm"],
        ]
        answer = second.chat("Name a river.").text
        wait_until(lambda: second.chat("Name a river.") and second.counters()["exact_hits"], "ARCA")
        first.process.kill()
        wait_until(lambda: "took over" in second.process.log.read_text(), "the takeover")
        wait_until(lambda: second.send("/health").json["arca"], "the new ARCA")
        second.process.stop()
    with serving(smollm_nuc, home) as api:
        again = api.chat("Name a river.")
        assert (again.text, again.headers["X-Reame-Cache"]) == (answer, "hit")


def test_a_slow_answer_times_out_and_a_long_home_path_works(smollm_nuc, tmp_path):
    with serving(smollm_nuc, tmp_path / ("deep" * 30), server_timeout_seconds=1) as api:
        reply = api.send("/v1/chat/completions", endless())
        assert reply.status == 504 and "timeout_seconds" in reply.json["error"]["message"]
        assert api.send("/health").json["arca"]


def test_a_bad_model_gets_one_line(tiny, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(tiny.read_bytes()[:200_000])
    (tmp_path / "page.gguf").write_text("<html>")
    assert_one_line(reame("run", tmp_path / "none.gguf", "hi"), "no model file")
    assert_one_line(reame("run", tmp_path / "page.gguf", "hi"), "not a GGUF")
    assert_one_line(reame("run", tmp_path / "cut.gguf", "--serve", "--port", 0), "truncated")
    assert_one_line(reame("run", tiny, "word " * 2000), "maximum context length")
    assert_one_line(reame("pull", "Why? " * 80), "unknown model")
    assert_one_line(reame("pull", "~nobody-here/m.gguf"), "no model file")
    assert_one_line(reame("convert", tiny, "-o", tiny, "--quant", "Q4_0"), "the model itself")


def test_a_bad_setting_gets_one_line(tiny, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_line(reame("run", tiny, "--serve", "--port", taken.getsockname()[1]), "in use")
    assert_one_line(reame("run", tiny, "--serve", "--host", "0.0.0.0"), "server.api_key")
    assert_one_line(reame("run", tiny, "--serve", "--port", "http"), "whole number")
    assert_one_line(reame("run", tiny, "hi", "--config", "none.ini"), "cannot read the config file")
    assert_one_line(reame("run", tiny), "nothing to answer")
    assert_one_line(reame("arca", "--host", "0.0.0.0"), "arca.password")
    assert_one_line(reame("gateway"), "--arca")
    assert_one_line(reame("run", tiny, "--serve", server_trusted_proxies="::1"), "server.api_key")
    assert_one_line(reame("worker", tiny, "--arca", "http://x"), "host:port")
    assert_one_line(reame("status"), "no ARCA answers")
    assert_one_line(reame("erase", home=tmp_path / "unused"), "nothing was erased")
    assert_one_line(reame("status", "--arca", "redis://127.0.0.1:1?db=x"), "options")
    assert_one_line(reame("status", "--arca", "redis://127.0.0.1:1?typo=1"), "options")


def test_help_loads_no_service():
    code = "import sys, reame.cli.main; print({'aiohttp', 'numpy', 'redis'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_best_of_prints_its_consensus_on_standard_error(smollm_nuc):
    done = reame(
        "run", smollm_nuc, "What is the capital of France?", "--best-of", 3, "--max-tokens", 12
    )
    assert "Paris" in done.stdout and "CONCLAVE" not in done.stdout
    assert re.fullmatch(r"CONCLAVE consensus=[123]/3\n", done.stderr)
