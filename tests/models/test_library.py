"""`reame list` and `pull`, against a stand-in for Hugging Face on loopback."""

import hashlib
import os

import pytest

from reame.errors import UserError
from reame.models.catalog import CATALOG, recommend
from reame.models.gguf_file import content_digest
from reame.models.gguf_names import pick_gguf
from reame.models.inventory import local_models
from tests.support.hub import mock_hub
from tests.support.servers import assert_one_line, reame
from tests.support.tiny_models import write_gguf_model, write_hf_model


@pytest.fixture
def hub(monkeypatch):
    with mock_hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


@pytest.fixture
def tiny_bytes(tmp_path):
    return write_gguf_model(tmp_path / "tiny.gguf", "llama").read_bytes()


def installed():
    return [line.split()[0] for line in reame("list").stdout.splitlines() if " yes " in line]


def test_a_published_gguf_is_pulled_once_with_all_its_shards(hub, tiny_bytes, home):
    entry = CATALOG["qwen2.5-7b"]
    hub.repos[entry.repo] = dict.fromkeys(entry.files, tiny_bytes)
    paths = [reame("pull", "Qwen2.5-7B").stdout for _ in range(2)]
    assert paths == [f"{home}/models/qwen2.5-7b/{entry.files[0]}\n"] * 2
    assert hub.downloads == 2 and installed() == ["qwen2.5-7b"]


def test_a_broken_download_leaves_nothing_that_looks_whole(hub, tiny_bytes):
    entry = CATALOG["tinyllama"]
    hub.repos[entry.repo], hub.broken = {entry.files[0]: tiny_bytes}, True
    failed = reame("pull", "tinyllama")
    assert failed.returncode == 1 and "cannot download" in failed.stderr.splitlines()[-1]
    assert installed() == []
    hub.broken = False
    assert reame("pull", "tinyllama").returncode == 0 and installed() == ["tinyllama"]


def test_a_repo_of_safetensors_is_converted_and_its_sources_are_removed(hub, tmp_path, home):
    folder = write_hf_model(tmp_path / "source", "qwen3")
    hub.repos["acme/tiny"] = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert reame("run", "acme/tiny:q8_0", "hello", "--max-tokens", 3).returncode == 0
    assert [path.name for path in home.glob("models/**/*.*f*")] == ["tiny-Q8_0.gguf"]
    assert "tiny-Q8_0.gguf" in reame("list").stdout


def test_an_architecture_is_refused_before_its_weights_are_downloaded(hub):
    hub.repos["acme/odd"] = {"config.json": b'{"model_type": "t5"}', "model.safetensors": b"big"}
    assert_one_line(reame("pull", "acme/odd"), "not t5")
    assert hub.downloads == 1


def test_an_unknown_repo_or_name_gets_advice(hub):
    assert_one_line(reame("pull", "acme/nothing"), "no repo acme/nothing")
    assert_one_line(reame("pull", "smolm2-135m"), "did you mean smollm2-135m")


def test_a_gated_model_says_where_to_accept_its_terms(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    repo = CATALOG["llama3.2-1b"].repo
    hub.repos[repo], hub.gated = {"config.json": b"{}", "model.safetensors": b""}, {repo}
    assert_one_line(reame("pull", "llama3.2-1b"), f"https://huggingface.co/{repo}", "HF_TOKEN")


def test_a_quantization_may_have_dashes_and_only_its_file_is_fetched(hub, tiny_bytes, home):
    files = ["m-UD-Q4_K_XL.gguf", "m-Q4_K_M.gguf", "mtp-m-UD-Q4_K_XL.gguf"]
    hub.repos["acme/m"] = dict.fromkeys(files, tiny_bytes)
    assert reame("pull", "hf.co/acme/m:UD-Q4_K_XL").stdout.endswith(f"/{files[0]}\n")
    assert hub.downloads == 1
    assert [model.name for model in local_models()] == ["acme/m:UD-Q4_K_XL"]


@pytest.mark.parametrize(
    ("free_gb", "cores", "name"),
    [
        (20, 8, "qwen3-4b"),
        (20, 2, "smollm2-1.7b"),
        (2, 4, "qwen2.5-1.5b"),
        (0.8, 2, "smollm2-135m"),
    ],
)
def test_the_recommended_model_suits_the_memory_and_the_cores(free_gb, cores, name):
    assert recommend(free_gb, cores).name == name
    assert recommend(0.3, cores) is None


def test_the_list_gives_every_model_its_memory_and_its_use():
    lines = reame("list").stdout.splitlines()
    for entry, line in zip(CATALOG.values(), lines[1:], strict=False):
        assert line.startswith(entry.name) and f"{entry.memory_gb:.1f} GB" in line
        assert line.endswith(entry.best_use)
    assert lines[-1].rpartition("reame run ")[2] in CATALOG


def test_a_repos_gguf_is_chosen_by_quantization():
    names = [
        "m-IQ4_0.gguf",
        "m-Q8_0.gguf",
        "q/m-q4_k_m-00002-of-00002.gguf",
        "q/m-q4_k_m-00001-of-00002.gguf",
    ]
    assert pick_gguf("a/b", names, None) == (names[3], names[2])
    assert pick_gguf("a/b", names, "Q8_0") == (names[1],)
    with pytest.raises(UserError, match="it has m-IQ4_0"):
        pick_gguf("a/b", names, "Q4_0")


def test_a_model_is_known_by_its_content_even_when_replaced_in_place(tmp_path):
    first, second = tmp_path / "a.gguf", tmp_path / "b.gguf"
    first.write_bytes(b"GGUF one")
    second.write_bytes(b"GGUF one")
    assert (
        content_digest(first) == content_digest(second) == hashlib.sha256(b"GGUF one").hexdigest()
    )
    modified = first.stat().st_mtime_ns
    second.write_bytes(b"GGUF two")
    os.utime(second, ns=(modified, modified))
    second.replace(first)
    assert content_digest(first) == hashlib.sha256(b"GGUF two").hexdigest()
