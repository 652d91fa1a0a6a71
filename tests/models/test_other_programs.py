"""Models that Ollama and LM Studio have downloaded."""

import json

import pytest

from reame.errors import UserError
from reame.models.catalog import CATALOG
from reame.models.inventory import find_local, local_models
from reame.models.library import LocalModel, obtain
from tests.support.other_programs import add_to_ollama, write
from tests.support.servers import reame

LIBRARY = "registry.ollama.ai/library"


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("OLLAMA_MODELS")
    monkeypatch.setattr("reame.models.other_programs._OLLAMA_SERVICE_FOLDERS", ())
    monkeypatch.setattr("reame.models.library._install", lambda _: pytest.fail("it downloaded"))
    return tmp_path


def names():
    return [model.name for model in local_models()]


def test_ollamas_models_go_by_its_names_and_stay_where_they_are(user, tiny):
    root = user / ".ollama/models"
    for name in (f"{LIBRARY}/phi/latest", f"{LIBRARY}/phi/2b", "registry.ollama.ai/ann/mine/v1"):
        blob = add_to_ollama(root, name, tiny)
    add_to_ollama(root, "hf.co/acme/m-GGUF/Q8_0", tiny)
    assert names() == ["hf.co/acme/m-GGUF:Q8_0", "ann/mine:v1", "phi:2b", "phi:latest"]
    assert obtain("phi") == LocalModel("phi:latest", blob)
    assert obtain("ann/mine:v1") == LocalModel("ann/mine:v1", blob)
    assert (
        obtain("acme/m-GGUF") == obtain("hf.co/acme/m-GGUF:Q8_0") == LocalModel("acme/m-GGUF", blob)
    )
    assert find_local("phi").name == "phi:latest"
    with pytest.raises(UserError, match="did you mean phi:2b"):
        obtain("phi:3b")


def test_what_ollamas_weights_alone_do_not_make_is_left_out(user, tiny):
    root = user / ".ollama/models"
    add_to_ollama(root, f"{LIBRARY}/tuned/latest", tiny, "adapter")
    add_to_ollama(root, f"{LIBRARY}/unfinished/latest", write(user / "a", b"GGUF")).unlink()
    add_to_ollama(root, f"{LIBRARY}/damaged/latest", write(user / "b", b"GGUF, in part"))
    write(root / f"manifests/{LIBRARY}/cloud/latest", b'{"layers": null}')
    write(root / f"manifests/{LIBRARY}/cloud/.DS_Store", b"\xff\0")
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:/../{tiny}"}
    write(root / f"manifests/{LIBRARY}/odd/latest", json.dumps({"layers": [layer]}).encode())
    assert names() == []


def test_lm_studios_copy_of_a_repo_or_a_catalog_model_is_not_fetched_again(user, tiny):
    entry, data = CATALOG["qwen3-4b"], tiny.read_bytes()
    copy = write(user / ".lmstudio/models" / entry.repo / entry.files[0], data)
    write(user / ".lmstudio-home-pointer", f"{user}/moved\n".encode())
    write(user / "moved/settings.json", json.dumps({"downloadsFolder": f"{user}/disk"}).encode())
    for name in ("m-Q8_0", "m-v2-Q8_0", "mmproj-m-F16", "m-F16-00001-of-00002"):
        write(user / f"disk/acme/m/{name}.gguf", data)
    assert names() == ["acme/m:Q8_0", "acme/m:m-v2-Q8_0", f"{entry.repo}:Q4_K_M"]
    assert all(obtain(model.name).path == model.path for model in local_models())
    assert obtain("qwen3-4b") == LocalModel("qwen3-4b", copy)
    assert find_local("qwen3-4b").path == copy
    assert (
        find_local(str(copy)) is find_local("acme/m:Q6_K") is find_local("a/" + "b" * 999) is None
    )


def test_they_are_listed_and_run(user, tiny, home, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(user / "elsewhere"))
    blob = add_to_ollama(user / "elsewhere", f"{LIBRARY}/phi/2b", tiny)
    assert ["phi:2b", "text", "0.0", "GB", "Ollama", str(blob)] in map(
        str.split, reame("list").stdout.splitlines()
    )
    done = reame("run", "phi:2b", "hello", "--max-tokens", 3, "--engine", "llama", model_threads=1)
    assert (done.returncode, done.stderr) == (0, "")
    assert not [*home.rglob("*.gguf"), *home.rglob("*.nuc")]
