"""`reame run --serve` with more models than memory. The workers are real; the memory is not."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from bench.processes import wait_until
from reame.cli import loaded_models, one_box
from reame.config.sources import load_config
from tests.support.other_programs import add_to_ollama, write
from tests.support.prometheus import scrape
from tests.support.servers import Api
from tests.support.tiny_models import write_gguf_encoder, write_gguf_model

ENDLESS = {"logit_bias": {"2": -100, "4": -100}, "max_tokens": 400}


@pytest.fixture(scope="module")
def box(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("several")
    other = write_gguf_model(root / "other.gguf", "qwen3")
    add_to_ollama(root / "ollama", "registry.ollama.ai/library/other/latest", other)
    encoder = write_gguf_encoder(root / "encoder.gguf")
    add_to_ollama(root / "ollama", "registry.ollama.ai/library/embed/v1", encoder)
    write(root / "home/models/acme--cut/cut.gguf", tiny.read_bytes()[:200_000])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(root))
        patch.setenv("REAME_HOME", str(root / "home"))
        patch.setenv("OLLAMA_MODELS", str(root / "ollama"))
        patch.setattr(one_box, "configure_logs", lambda *_: None)
        settings = {"model.path": str(tiny), "model.threads": "1", "server.port": "0"}
        box = one_box.OneBox(load_config(None, settings | {"memory.kv_mb": "8"}))
        with box.in_background():
            yield Api(int(box.url.rpartition(":")[2]))


@pytest.fixture
def home(box):
    """The box's own, in place of a new one for each test."""


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr(loaded_models, "unreserved_bytes", lambda: 0)


def loaded(box):
    return [model["id"] for model in box.send("/v1/models").json["data"] if model["loaded"]]


def test_local_models_are_listed_and_described_without_being_loaded(box):
    models = {model["id"]: model["kind"] for model in box.send("/v1/models").json["data"]}
    assert list(models.items()) == [
        ("tiny", "text"),
        ("acme/cut", "text"),
        ("embed:v1", "embedding"),
        ("other:latest", "text"),
    ]
    before = loaded(box)
    assert box.send("/v1/models/other").json["context_length"] == 2048
    assert loaded(box) == before


def test_a_request_never_downloads_a_model_nor_opens_a_path(box, tiny, tmp_path):
    path = shutil.copy(tiny, tmp_path / "elsewhere.gguf")
    for name in ("gpt-4o", "smollm2-135m", "acme/absent", str(path), "embed:v1"):
        reply = box.chat("Hi", model=name)
        assert (reply.status, reply.json["error"]["code"]) == (404, "model_not_found")
        assert "other:latest" in reply.json["error"]["message"]


def test_a_model_too_large_for_the_box_unloads_nothing(box, no_room, monkeypatch):
    monkeypatch.setattr(loaded_models, "available_bytes", lambda: -(1 << 30))
    before = loaded(box)
    reply = box.chat("Hi", model="acme/cut")
    assert (reply.status, reply.json["error"]["code"]) == (400, "model_too_large")
    assert loaded(box) == before


def test_models_stay_loaded_while_they_fit_and_the_longest_idle_goes_first(box, monkeypatch):
    assert box.chat("Hi", model="other").json["model"] == "other:latest"
    assert box.chat("Hello").json["model"] == "tiny"
    assert loaded(box) == ["tiny", "other:latest"]
    free = iter([0, 1 << 40])
    monkeypatch.setattr(loaded_models, "unreserved_bytes", lambda: next(free))
    assert box.send("/v1/embeddings", {"model": "embed:v1", "input": "a"}).status == 200
    assert loaded(box) == ["tiny", "embed:v1"]


def test_models_take_turns_and_no_answer_is_cut(box, no_room):
    def ask(model, seed):
        reply = box.chat("Go on.", model=model, temperature=1, seed=seed, stream=True, **ENDLESS)
        *_, last, done = reply.events
        assert done == "[DONE]", json.dumps(done)
        return last["model"], last["choices"][0]["finish_reason"]

    def keep_busy():
        while not waiting or not waiting[0].done():
            answers.append(ask("reame", len(answers)))

    answers, waiting, retries = [], [], box.counters()["retries"]
    with ThreadPoolExecutor(3) as threads:
        busy = [threads.submit(keep_busy) for _ in range(2)]
        wait_until(lambda: answers or busy[0].done(), "the default model to be busy")
        waiting.append(threads.submit(ask, "other", 0))
        assert waiting[0].result() == ("other:latest", "length")
        assert [each.result() for each in busy] == [None, None]
    assert set(answers) == {("tiny", "length")} and box.counters()["retries"] == retries
    assert box.chat("Hi again").json["model"] == "tiny" and loaded(box) == ["tiny"]
    workers = [p for p in psutil.Process().children() if "reame.cli.child" in p.cmdline()]
    assert len(workers) == 1


def test_a_model_that_does_not_start_says_why_and_the_default_comes_back(box, no_room):
    reply = box.chat("Hi", model="acme/cut")
    assert reply.status == 503 and "truncated" in reply.json["error"]["message"]
    assert loaded(box) == [] and box.send("/v1/models/reame").json["id"] == "tiny"
    assert box.send("/ready").status == 200, "the next request loads a model"
    assert not scrape(box, "reame_worker_up", "worker"), "an unloaded model is not down"
    assert box.chat("Hi").json["model"] == "tiny"
