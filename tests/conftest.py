import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from reame.models import hub, library
from reame.models.catalog import CATALOG
from tests.support.tiny_models import write_gguf_model

settings.register_profile(
    "quick",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

for name in [name for name in os.environ if name.startswith("REAME_")]:
    del os.environ[name]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("REAME_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def published(name):
    """A catalog model as published. It is downloaded once, and kept outside the checkout."""
    entry = CATALOG[name]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "reame-tests" / entry.revision
    if not (folder / "complete").exists():
        files = hub.choose_files(entry.repo, entry.revision, None)
        hub.download(entry.repo, entry.revision, files, folder)
        (folder / "complete").touch()
    return folder


@pytest.fixture(scope="session")
def smollm_folder():
    return published("smollm2-135m")


@pytest.fixture(scope="session")
def smollm(smollm_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "smollm.gguf"
    library.convert(str(smollm_folder), path, "Q8_0")
    return path


@pytest.fixture(scope="session")
def embedders(tmp_path_factory):
    """Each embedding model's published folder, and its GGUF."""
    models = {}
    for name in ("minilm", "minilm-multilingual"):
        models[name] = published(name), tmp_path_factory.mktemp("model") / f"{name}.gguf"
        library.convert(str(models[name][0]), models[name][1], None)
    return models


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_gguf_model(tmp_path_factory.mktemp("model") / "tiny.gguf", "llama")
