"""Tasks on one box, with the real embedding models and the 135M language model."""

import json
import statistics

import jsonschema_rs
import pytest

from tests.support.servers import reame, serving
from tests.support.task_data import QUEUES, tickets, trips

QUEUE = {"queue": {"enum": QUEUES}}
TEXT = {"type": "string"}


@pytest.fixture(scope="module")
def api(smollm_nuc, embedders, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    settings = {
        "concierge_embedding_model": embedders["minilm"][1],
        "tasks_embedding_models": "minilm",
    }
    with serving(smollm_nuc, home, **settings) as server:
        server.home = home
        yield server


@pytest.fixture
def task(api, task_on):
    return task_on(api)


def routed(rows):
    return [(text, {"queue": queue}) for text, queue in rows]


def share_right(results, outputs):
    return statistics.mean(r["output"] == o for r, o in zip(results, outputs, strict=True))


def test_labels_are_chosen_by_their_names_and_then_by_examples(api, task):
    texts, outputs = zip(*routed(tickets(held_out=True)), strict=True)
    task.define(QUEUE)
    generated = api.counters()["generated_tokens"]
    unaided = task.run(*texts)
    assert share_right(unaided, outputs) >= 0.8 and not any(each["sure"] for each in unaided)
    assert max(each["confidence"] for each in unaided) <= 0.5
    assert task.teach(routed(tickets())).json["added"] == 192
    taught = task.run(*texts)
    assert share_right(taught, outputs) >= 0.95 and {it["source"] for it in taught} == {"learned"}
    near, unlike = task.run("Please refund the sofa.", "Wie hoch ist der Eiffelturm?")
    assert near["sure"] and not unlike["sure"] and unlike["confidence"] <= 0.5
    assert api.counters()["generated_tokens"] == generated


def test_a_description_says_what_a_label_means(task):
    labels = {"A": "questions about the weather", "B": "cooking and recipes"}
    task.define({"desk": {"oneOf": [{"const": k, "description": v} for k, v in labels.items()]}})
    results = task.run("How long do I boil an egg?", "Will it rain tomorrow?")
    assert [each["output"]["desk"] for each in results] == ["B", "A"]


def test_a_correction_outranks_a_model_and_takes_effect_at_once(task):
    task.define({"queue": TEXT})
    task.teach([*routed(tickets()[:60]), ("Refund my boots", {"queue": " REFUND"})])
    assert task.run("Refund  my boots ")[0]["output"] == {"queue": "refund"}
    task.teach([("Is the shop open on Sunday?", {"queue": "hours"})])
    task.teach([("Is the shop open on Sunday?", {"queue": "invoice"})], source="model")
    seen, similar = task.run("Is the shop open on Sunday?", "Is the shop open on Saturday?")
    assert seen == {
        "output": {"queue": "hours"},
        "confidence": 1,
        "sure": True,
        "source": "example",
    }
    assert (similar["output"], similar["source"]) == ({"queue": "hours"}, "learned")


def test_nested_fields_tags_and_booleans_are_valid_and_known_ones_are_kept(task):
    def output(text, queue):
        tags = [queue, *["kitchen"] * any(it in text for it in ("kettle", "blender", "toaster"))]
        return {"route": {"queue": queue, "money": queue in ("refund", "invoice")}, "tags": tags}

    route = {"properties": QUEUE | {"money": {"type": "boolean"}}, "required": ["queue", "money"]}
    schema = task.define({"route": route, "tags": {"type": "array", "items": TEXT}}).json["schema"]
    task.teach([(text, output(text, queue)) for text, queue in tickets()])
    task.teach([("Refund the kettle!", {"route": {"money": False}})])
    tests = [*tickets(held_out=True), ("Refund the kettle!", "refund")]
    outputs = [each["output"] for each in task.run(*(text for text, _ in tests))]
    assert all(jsonschema_rs.is_valid(schema, each) for each in outputs)
    tags = [
        set(it["tags"]) == set(output(*row)["tags"]) for it, row in zip(outputs, tests, strict=True)
    ]
    assert statistics.mean(tags) >= 0.85
    assert outputs[-1]["route"] == {"queue": "refund", "money": False}


def test_copied_values_are_found_without_the_model_once_there_are_examples(api, task):
    texts, outputs = zip(*trips(40, held_out=True), strict=True)
    task.define(dict.fromkeys(outputs[0], TEXT))
    task.teach(trips(6))
    for text, result in zip(texts, task.run(*texts[:3]), strict=False):
        assert (result["source"], result["sure"]) == ("model", False)
        assert all(value in text for value in result["output"].values())
    task.teach(trips(100))
    generated = api.counters()["generated_tokens"]
    assert share_right(task.run(*texts), outputs) >= 0.9
    assert api.counters()["generated_tokens"] == generated
    assert {field["method"] for field in task.get()["report"]["fields"]} == {"span"}


def test_only_the_open_field_goes_to_the_model_and_a_long_row_fails_alone(api, task):
    task.define(QUEUE | {"crates": {"type": "integer", "minimum": 1, "maximum": 99}})
    task.teach([(f"Refund {n} crates.", {"queue": "refund", "crates": n}) for n in (3, 14, 8, 20)])
    generated = api.counters()["generated_tokens"]
    short, long, empty = task.run("Refund 7 crates.", "crate " * 3000, " ")
    assert (short["output"], short["source"]) == ({"queue": "refund", "crates": 7}, "model")
    assert api.counters()["generated_tokens"] - generated < 10
    assert (long["error"]["code"], empty["error"]["code"]) == (
        "context_length_exceeded",
        "invalid_input",
    )


def test_a_number_that_no_example_had_is_copied_and_an_absent_one_is_null(task):
    task.define({"count": {"type": ["integer", "null"]}})
    things = ["pens", "cups", "maps", "boxes", "lamps", "tents", "ropes", "hats", "keys", "bags"]
    task.teach(
        [
            (f"Please send {n or 'some'} {it}", {"count": n})
            for n in (1, 2, 3, 10, None)
            for it in things
        ]
    )
    results = task.run("Please send 100 pens", "Please send some mugs")
    assert [each["output"]["count"] for each in results] == [100, None]


def test_a_field_with_one_value_so_far_is_never_sure(task):
    task.define(QUEUE)
    task.teach([(text, {"queue": "refund"}) for text, _ in tickets()[:80]])
    assert (
        not task.run(tickets()[80][0])[0]["sure"] and "'queue' one value" in task.get()["warning"]
    )


def test_a_keyword_that_no_grammar_has_is_checked_afterwards(task):
    task.define({"words": {"type": "array", "items": TEXT, "uniqueItems": True, "maxItems": 2}})
    task.teach([(f"{a} and {b}", {"words": [a, b]}) for a, b in (["tea", "milk"], ["salt", "oil"])])
    words = task.run("jam and jam")[0]["output"]["words"]
    assert len(set(words)) == len(words) > 0


def test_a_rule_between_fields_is_kept(api, task):
    fields = {"a": {"enum": ["cat", "dog"]}, "b": {"enum": ["cat", "dog"]}}
    pairs = [
        {"properties": {"a": {"const": a}, "b": {"const": b}}}
        for a, b in (["cat", "dog"], ["dog", "cat"])
    ]
    schema = {
        "properties": fields,
        "required": ["a", "b"],
        "anyOf": pairs,
        "additionalProperties": False,
    }
    api.send(task.path, {"schema": schema}, method="PUT")
    (result,) = task.run("My cat purrs.")
    assert set(result["output"].values()) == {"cat", "dog"} and not result["sure"]


def test_the_report_finds_a_mislabelled_example_and_the_review_empties(task):
    task.define(QUEUE)
    task.teach([*routed(tickets()), ("Please refund the stove.", {"queue": "invoice"})])
    report = task.get()["report"]
    assert report["accuracy"] > 0.97 and report["sure_share"] > 0.9
    assert report["fields"][0]["confusions"][0] == {
        "expected": "invoice",
        "got": "refund",
        "count": 1,
    }
    assert [(it["input"], it["suggested"]) for it in report["suspects"]] == [
        ("Please refund the stove.", "refund")
    ]
    assert report["more_examples_help"] is False
    task.run("Do you sell gift cards?", "Do you sell gift cards online?", "Nice weather today")
    task.run("A secret question", headers={"Cache-Control": "no-store"})
    first, second, third = task.get("/review")["data"]
    assert "gift" in first["input"] and "weather" in second["input"] and "gift" in third["input"]
    assert sorted(first["choices"]["queue"]) == sorted(QUEUES)
    assert first["choices"]["queue"][0] == first["output"]["queue"]
    task.teach([(second["input"], {"queue": "refund"})])
    assert second["input"] not in [each["input"] for each in task.get("/review")["data"]]


def test_a_bad_example_is_named_and_stores_nothing_and_contradictions_are_reported(task):
    task.define(QUEUE)
    error = task.teach(routed([("a", "refund"), ("b", "Invoice"), ("c", "spam")])).json["error"]
    assert error["param"] == "examples[2]" and "spam" in error["message"]
    assert task.get("/examples")["data"] == []
    reply = task.teach(routed([("a", "refund"), ("a", "Refund"), ("a", "invoice")])).json
    assert reply["contradictions"] == [
        {"indexes": [0, 2], "field": "queue", "values": ["refund", "invoice"]}
    ]
    assert task.get("/examples")["data"] == [
        {"input": "a", "output": {"queue": "invoice"}, "source": "person"}
    ]
    assert task.teach(routed([("a", "invoice")])).json["added"] == 0


def test_a_new_schema_keeps_the_examples_that_fit_and_loses_none(task):
    task.define(QUEUE)
    task.teach(routed([("a", "refund"), ("b", "invoice")]))
    assert task.define({"queue": {"enum": ["Refund", "other"]}}).json["examples"] == 1
    assert task.run("a")[0]["output"] == {"queue": "Refund"}
    assert "1 of the examples' values" in task.get()["warning"]
    assert task.define(QUEUE).json["examples"] == 2


def test_an_application_changes_only_its_model(api, task):
    task.define(QUEUE)
    task.teach([({"message": text}, output) for text, output in routed(tickets())])
    model, (text, queue) = f"task:{task.get()['name']}", tickets()[0]
    messages = [{"role": "system", "content": "Route it."}, {"role": "user", "content": text}]
    reply = api.openai.chat.completions.create(model=model, messages=messages, temperature=0)
    assert json.loads(reply.choices[0].message.content) == {"queue": queue}
    assert (reply.model, reply.task["source"]) == (model, "example")
    task.teach([(text, {"queue": (other := QUEUES[QUEUES.index(queue) - 1])})])
    chunks = api.openai.chat.completions.create(
        model=model, messages=messages, temperature=0, stream=True
    )
    assert json.loads("".join(it.choices[0].delta.content or "" for it in chunks)) == {
        "queue": other
    }
    assert api.chat("Hi", model="task:nothing").json["error"]["code"] == "task_not_found"
    assert api.chat("Hi", model=model, n=2).status == 400


def test_erasing_removes_every_task(api, task):
    task.define(QUEUE)
    task.run("private words")
    assert task.get()["name"] in [each["name"] for each in api.send("/v1/tasks").json["data"]]
    assert reame("erase", home=api.home).returncode == 0
    assert api.send("/v1/tasks").json["data"] == [] and api.send(task.path).status == 404
    task.define(QUEUE)
    assert task.get("/review")["data"] == []
