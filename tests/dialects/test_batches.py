"""Files and Batches through OpenAI's client, which is made to check every reply's shape."""

import collections
import json

import openai
import pytest

from bench.processes import wait_until
from tests.support.batches import chats, lines_of, once, results, submit
from tests.support.fleets import Fleet
from tests.support.servers import chat_body, reame
from tests.support.stand_in import ANSWER, MODEL, last_words, stand_in_worker


@pytest.fixture(scope="module")
def client(gateway):
    options = {"max_retries": 0, "_strict_response_validation": True}
    return openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=gateway.key, **options)


def done(client, batch):
    return client.batches.retrieve(batch.id).request_counts.completed


def test_a_file_comes_back_as_it_was_until_it_is_deleted(client):
    content = bytes(range(256)) * 1000
    files = [client.files.create(file=("è.jsonl", content), purpose="batch") for _ in range(3)]
    assert (files[0].filename, files[0].bytes) == ("è.jsonl", len(content))
    assert client.files.retrieve(files[0].id) == files[0]
    assert client.files.content(files[0].id).content == content
    ids = [file.id for file in files]
    deleted = [client.files.delete(f.id).id for f in client.files.list(limit=1) if f.id in ids]
    assert deleted == ids[::-1]
    with pytest.raises(openai.NotFoundError):
        client.files.content(ids[0])


def test_a_bad_upload_is_refused_by_name(client, gateway):
    with pytest.raises(openai.BadRequestError, match="must be `batch`"):
        client.files.create(file=b"{}", purpose="fine-tune")
    with pytest.raises(openai.APIStatusError, match="max_request_size_mb"):
        client.files.create(file=bytes(17 << 20), purpose="batch")
    for kind in ("application/json", "multipart/form-data", "multipart/form-data; boundary=b"):
        reply = gateway.send("/v1/files", b"{}", {"Content-Type": kind})
        assert reply.status == 400 and "multipart/form-data" in reply.json["error"]["message"]


def test_rows_go_out_sorted_and_in_the_background_and_come_back_in_order(client, gateway):
    bodies = [chat_body(f"{'BA'[n % 2]} {n}", stream=True, temperature=1) for n in range(12)]
    bodies[5]["temperature"] = 9
    gateway.worker.jobs.clear()
    batch = submit(client, lines_of(bodies), metadata={"job": "tags"})
    assert (batch.status, batch.model, batch.request_counts.total) == ("in_progress", MODEL, 12)
    batch = once(client, batch, "completed")
    assert (batch.request_counts.completed, batch.request_counts.failed) == (11, 1)
    answers = results(client, batch.output_file_id)
    assert [name for name, _ in answers] == [f"row-{n}" for n in range(12) if n != 5]
    assert {reply["body"]["choices"][0]["message"]["content"] for _, reply in answers} == {ANSWER}
    ((name, refusal),) = results(client, batch.error_file_id)
    assert (name, refusal["status_code"]) == ("row-5", 400)
    jobs = gateway.worker.jobs
    assert all(job.background and not job.streamed for job in jobs)
    assert {last_words(job)[0] for job in jobs[:3]} == {"A"}
    output = client.files.retrieve(batch.output_file_id)
    assert output.bytes == len(client.files.content(output.id).content)
    assert output in client.files.list(purpose="batch_output")
    assert next(iter(client.batches.list(limit=1))) == batch and batch.metadata == {"job": "tags"}
    with pytest.raises(openai.ConflictError, match="already completed"):
        client.batches.cancel(batch.id)


def test_a_row_shares_the_exact_cache_with_live_requests(client, gateway):
    body = {"input": "Asked twice.", "temperature": 0}
    batch = submit(client, lines_of([body], "/v1/responses"), "/v1/responses")
    ((_, reply),) = results(client, once(client, batch, "completed").output_file_id)
    assert reply["body"]["output"][-1]["content"][0]["text"] == ANSWER
    assert gateway.send("/v1/responses", body).headers["X-Reame-Cache"] == "hit"


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        (b"", "empty_file", None),
        (chats("a") + b"{oops\n", "invalid_request", 2),
        (chats("a") * 2, "invalid_request", 2),
        (chats("a") + b"\xff\n", "invalid_json_line", 2),
        (json.dumps([{"custom_id": "a"}]).encode(), "invalid_json_line", 1),
        (lines_of([{"input": "a"}], "/v1/embeddings"), "invalid_url", 1),
        (lines_of([chat_body("a"), chat_body("b", model="other")]), "mismatched_model", 2),
        (lines_of([chat_body("a", model=["a"])]), "invalid_request", 1),
        (lines_of([chat_body("a", model="gpt-5")]), "model_not_found", None),
    ],
)
def test_a_fault_in_the_file_fails_the_batch_and_names_its_line(client, content, code, line):
    batch = submit(client, content)
    assert client.batches.retrieve(batch.id) == batch
    assert batch.status == "failed" and batch.failed_at
    assert [(error.code, error.line) for error in batch.errors.data] == [(code, line)]


def test_a_cancelled_batch_keeps_what_was_answered(client):
    running, queued = submit(client, chats("a", "b", "wait")), submit(client, chats("c"))
    wait_until(lambda: done(client, running) == 2, "two rows")
    with pytest.raises(openai.ConflictError, match=running.id):
        client.files.delete(running.input_file_id)
    assert client.batches.cancel(queued.id).status == "cancelled"
    client.batches.cancel(running.id)
    cancelled = once(client, running, "cancelled")
    assert [name for name, _ in results(client, cancelled.output_file_id)] == ["row-0", "row-1"]
    assert client.files.delete(running.input_file_id).deleted


def test_on_a_cluster_another_gateway_finishes_a_dead_ones_batch_and_erase_removes_all(tmp_path):
    with Fleet("cluster", tmp_path, None) as fleet, stand_in_worker(fleet.store.client) as worker:
        arca, first = fleet.store.client, fleet.gateway()
        batch = submit(first.openai, chats("a", "b", "c", "wait 1", "wait 2"))
        response = first.openai.responses.create(model="reame", input="Hi")
        wait_until(lambda: done(first.openai, batch) == 3 and len(worker.jobs) == 6, "three rows")
        second = fleet.gateway().openai
        first.process.kill()
        worker.release.set()
        lock = f"reame:batch-lock:{batch.id}"
        assert 0 < arca.ttl(lock) <= 10
        arca.delete(lock)  # As it would expire.
        answers = results(second, once(second, batch, "completed").output_file_id)
        assert [name for name, _ in answers] == [f"row-{number}" for number in range(5)]
        asked = collections.Counter(map(last_words, worker.jobs))
        assert asked == {"Hi": 1, "a": 1, "b": 1, "c": 1, "wait 1": 2, "wait 2": 2}
        assert second.responses.retrieve(response.id) == response

        def stored():
            kinds = ("file", "batch", "response")
            return [key for kind in kinds for key in arca.scan_iter(f"reame:{kind}:*")]

        assert set(map(arca.ttl, stored())) == {-1}
        arca.delete("reame:workers")  # The stand-in would never confirm.
        assert reame("erase", "--arca", fleet.store.url).returncode == 0
        assert stored() == []
