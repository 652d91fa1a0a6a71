"""Tasks on two gateways and a Redis Cluster, with a stand-in for the big model and no workers."""

import json
import re

import pytest

from tests.support.endpoint import mock_endpoint
from tests.support.fleets import Fleet
from tests.support.servers import reame
from tests.support.task_data import QUEUES, tickets

QUEUE = {"queue": {"enum": QUEUES}}
REPORT_IMPORTS = """
import sys, threading

def report(event, arguments):
    if event == "import" and arguments[0] == "scipy":
        print("scipy is loaded by", threading.current_thread().name, flush=True)

sys.addaudithook(report)
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with mock_endpoint() as big, Fleet("cluster", tmp_path_factory.mktemp("fleet"), None) as boxes:
        boxes.big = big
        boxes.plain, boxes.escalating = boxes.gateway(), boxes.gateway(escalation_endpoint=big.url)
        yield boxes


def answer_with(big, label_of):
    def behave(body):
        content = json.dumps({"queue": label_of(body["messages"][-1]["content"])})
        return 200, json.dumps({"choices": [{"message": {"content": content}}]}).encode()

    big.calls, big.behave = [], behave


def test_every_gateway_sees_a_correction_and_a_task_made_anew(fleet, task_on):
    here, there = task_on(fleet.plain), task_on(fleet.escalating)
    assert "spelling alone" in there.define(QUEUE).json["warning"]
    for queue in ("refund", "invoice"):
        there.teach([("Parcel 7", {"queue": queue})])
        assert here.run("Parcel 7")[0]["output"] == {"queue": queue}
    assert fleet.store.client.ttl(f"reame:task:{here.get()['name']}") == -1
    assert fleet.escalating.send(there.path, method="DELETE").json["deleted"]
    there.define(QUEUE)
    there.teach([("Parcel 8", {"queue": "refund"})])
    there.teach([("Parcel 9", {"queue": "refund"})])
    assert [each["input"] for each in here.get("/examples")["data"]] == ["Parcel 8", "Parcel 9"]


def test_a_task_never_learns_from_its_own_guesses(fleet, task_on):
    task = task_on(fleet.plain)
    task.define(QUEUE)
    task.teach([(text, {"queue": queue}) for text, queue in tickets()[:100]])
    assert any(each["sure"] for each in task.run(*(text for text, _ in tickets()[100:])))
    assert task.get()["examples"] == 100


def test_the_big_model_is_needed_less_as_a_run_goes_on_and_checks_some_sure_rows(fleet, task_on):
    task, truth = task_on(fleet.escalating), dict(tickets())
    task.define(QUEUE)
    answer_with(fleet.big, lambda text: truth[text.removesuffix(" !").removesuffix(" .")])
    results = task.run(*truth)
    assert [each["output"]["queue"] for each in results] == list(truth.values())
    escalated = [each["source"] == "escalation" for each in results]
    assert all(escalated[:32]) and sum(escalated[-64:]) < 16
    assert task.get()["model_examples"] == sum(escalated) == len(fleet.big.calls)
    assert task.run(next(iter(truth)))[0]["source"] == "example"

    task.run(*(f"{text} {mark}" for text in truth for mark in "!."))
    checks = task.get()["report"]["spot_checks"]
    assert checks["agreed"] == checks["checked"] > 0


def test_spot_checks_that_a_person_overrules_show_drift(fleet, task_on):
    task = task_on(fleet.plain)
    task.define(QUEUE)
    task.teach([(text, {"queue": queue}) for text, queue in tickets()])
    task.run(*(f"{text}{mark}" for text, _ in tickets() for mark in "!.?"))
    sure = [row for row in task.get("/review")["data"] if row["confidence"] > 0.9]
    assert len(sure) >= 5 and "may have changed" not in task.get()["warning"]
    task.teach([(row["input"], {"queue": row["choices"]["queue"][1]}) for row in sure])
    assert "may have changed" in task.get()["warning"]


@pytest.mark.parametrize("label", ["no such queue", None])
def test_when_the_big_model_fails_the_guess_stands_unsure_and_nothing_is_learned(
    fleet, task_on, label
):
    task = task_on(fleet.escalating)
    task.define(QUEUE)
    answer_with(fleet.big, lambda _: label)
    (result,) = task.run("I need a refund")
    assert (result["output"], result["sure"]) == ({"queue": "refund"}, False)
    assert task.get()["examples"] == 0 and len(fleet.big.calls) == 1


def test_version_1_opens_whole(fleet):
    records = [
        '{"type":"definition","version":1,"schema":{"properties":{"a":{"properties":{"b":{}}}}},'
        '"instructions":"Do","precision":0.9,"model":"m"}',
        '{"type":"mark","id":"1"}',
        '{"type":"example","input":{"x":1},"values":{"a.b":"c"},"author":"model"}',
        '{"type":"mark","id":"2"}',
    ]
    fleet.store.client.rpush("reame:task:first", *records)
    task = fleet.plain.send("/v1/tasks/first").json
    assert (task["instructions"], task["precision"], task["model"]) == ("Do", 0.9, "m")
    (example,) = fleet.plain.send("/v1/tasks/first/examples").json["data"]
    assert example == {"input": {"x": 1}, "output": {"a": {"b": "c"}}, "source": "model"}


@pytest.mark.parametrize(
    ("path", "body", "method"),
    [
        ("/v1/tasks/lazy", {"schema": {"properties": QUEUE}}, "PUT"),
        ("/v1/tasks/none/run", {"inputs": ["Hi"]}, "POST"),
        ("/v1/concierge/lazy", {"facts": ["Tea: 2 €"]}, "PUT"),
    ],
)
def test_scipy_is_not_loaded_on_the_event_loop(fleet, tmp_path, monkeypatch, path, body, method):
    (tmp_path / "sitecustomize.py").write_text(REPORT_IMPORTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    gateway = fleet.gateway()
    gateway.send(path, body, method=method)
    gateway.process.kill()
    (thread,) = re.findall(r"scipy is loaded by (\w+)", gateway.process.log.read_text())
    assert thread != "MainThread"


def test_a_newer_format_is_refused_and_an_open_task_outlives_the_store(fleet, task_on):
    task = task_on(fleet.plain)
    task.define(QUEUE)
    record = fleet.store.client.lrange(f"reame:task:{task.get()['name']}", 0, 0)[0]
    fleet.store.client.rpush("reame:task:newer", record.replace(b'"version":1', b'"version":2'))
    assert "newer Reame" in fleet.plain.send("/v1/tasks/newer").json["error"]["message"]
    fleet.store.client.sadd("reame:task:", "newer")
    listed = reame("task", "list", "--server", fleet.plain.url).stdout
    assert re.search("newer +unreadable", listed) and task.get()["name"] in listed
    task.teach([("Parcel 7", {"queue": "refund"})])
    task_on(fleet.escalating).teach([("Parcel 7", {"queue": "invoice"})])
    fleet.store.stop()
    assert task.run("I need a refund")[0]["output"] == {"queue": "refund"}
    assert task.teach([("a", {"queue": "refund"})]).status == 503
    # This gateway may have missed the correction, so it cannot know that this changes nothing.
    assert task.teach([("Parcel 7", {"queue": "refund"})]).status == 503
    assert fleet.plain.send(f"{task.path}/examples").status == 503
