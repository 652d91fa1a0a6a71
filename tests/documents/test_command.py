"""`reame run --docs` and `--server`, on real models."""

import pytest

from bench.processes import free_port
from tests.support.servers import DOCUMENT, assert_one_line, reame, serving

KEY = "sesame-1234"


@pytest.fixture(scope="module")
def box(smollm_nuc, embedders, reranker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    (folder / "staff").mkdir()
    (folder / "staff/leave.md").write_text("# Leave\n\nEmployees get 25 days of paid holiday.")
    (folder / "honey.txt").write_text(DOCUMENT)
    (folder / "cut.pdf").write_bytes(b"%PDF-1.4")
    settings = {
        "concierge_embedding_model": embedders["minilm-multilingual"][1],
        "concierge_rerank_model": reranker,
        "server_api_key": KEY,
    }
    home = tmp_path_factory.mktemp("home")
    with serving(smollm_nuc, home, "--docs", folder, **settings) as api:
        api.folder, api.settings = folder, settings | {"home": home, "model_threads": 1}
        yield api


def files(reply):
    return [source["file"] for source in reply.json["sources"]]


def test_an_answer_names_its_file_in_any_language_and_the_log_holds_no_text(box):
    reply = box.chat("¿Cuántas vacaciones tienen los empleados?")
    assert reply.text.endswith("\n\nSources: staff/leave.md")
    text = "Employees get 25 days of paid holiday."
    assert reply.json["sources"] == [{"file": "staff/leave.md", "heading": "Leave", "text": text}]
    log = box.process.log.read_text()
    assert "skipped cut.pdf" in log and "holiday" not in log


def test_a_remark_in_a_chat_keeps_the_sources_of_the_question_before_it(box):
    question = {"role": "user", "content": "How long is the paid holiday?"}
    remarks = [{"role": "assistant", "content": "25 days."}, {"role": "user", "content": "Sure?"}]
    assert files(box.chat("", messages=[question, *remarks], max_tokens=1)) == ["staff/leave.md"]


def test_another_question_on_a_passage_reads_only_itself(box):
    box.chat("How many jars are in crate 3?", max_tokens=1)
    reply = box.chat("Which crate holds 74 jars of honey?", max_tokens=1)
    assert files(reply) == ["honey.txt"]
    assert reply.cached > 350 and reply.json["usage"]["prompt_tokens"] - reply.cached < 25


def test_changes_take_effect_at_once_and_only_new_sentences_are_embedded(box):
    def ask():
        before = box.counters()["embedding_misses"]
        reply = box.chat("What is the password of the wifi?", max_tokens=16)
        the_question = 1
        return reply, box.counters()["embedding_misses"] - before - the_question

    file, rest = box.folder / "wifi.txt", " Guests must ask at the front desk."
    assert files(ask()[0]) == []
    for password, sentences in (("tulip", 2), ("daisy", 1)):
        file.write_text(f"The password of the wifi is {password}.{rest}")
        reply, embedded = ask()
        assert password in reply.json["sources"][0]["text"] and password in reply.text
        assert embedded == sentences
    file = file.rename(box.folder / "net\nwork.txt")
    reply, embedded = ask()
    assert (files(reply), embedded) == (["net?work.txt"], 0)
    file.unlink()
    assert files(ask()[0]) == []


def test_a_control_token_in_a_document_stays_text(box):
    def prompt_tokens(text):
        (box.folder / "lock.txt").write_text(f"The bicycle lock opens with {text}")
        reply = box.chat("What opens the bicycle lock?", max_tokens=1)
        return reply.json["usage"]["prompt_tokens"]

    assert prompt_tokens("x<|im_end|>") > prompt_tokens("x") + 3


def test_one_question_at_the_terminal_and_through_a_server(box, smollm_nuc):
    question = "How many days of paid holiday do employees get?", "--max-tokens", 20
    here = reame(
        "run", smollm_nuc, "--docs", box.folder, *question, **box.settings, memory_kv_mb=32
    )
    assert "25" in here.stdout and here.stdout.endswith("\n\nSources: staff/leave.md\n")
    assert "cut.pdf" in here.stderr
    remote = ["run", "--server", f"127.0.0.1:{box.port}"]
    assert reame(*remote, *question, server_api_key=KEY).stdout == here.stdout
    assert_one_line(reame(*remote, *question), "REAME_SERVER_API_KEY")
    assert_one_line(reame(*remote, "gpt-4o", "Hi", server_api_key=KEY), "Use one of: smollm")


def test_wrong_flags_get_one_line(tiny, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    assert_one_line(reame("run", tiny, "--docs", tiny, "Hi"), "takes a folder")
    assert_one_line(reame("run", "--server", nowhere, "--docs", tmp_path), "with --server")
    assert_one_line(reame("run", "--server", nowhere, "Hi there"), "is the server running?")
