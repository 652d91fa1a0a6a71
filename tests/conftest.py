import os
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from reame.models import hub, library
from reame.models.catalog import CATALOG
from reame.system.files import locked, private_directory
from reame_workers.backends.nucleo.binding import kernel_families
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
# Hypothesis also draws constants from whichever of our modules are loaded, so a seeded test's
# examples would change with the order of the tests. It has no setting to turn that off.
mock.patch("hypothesis.internal.conjecture.providers.is_local_module_file", lambda _: False).start()

for name in [name for name in os.environ if name.startswith("REAME_")]:
    del os.environ[name]
# The tests start hundreds of processes, each of which would compile Reame anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Test processes share the cores, so no thread may spin while it waits.
os.environ |= {"GOMP_SPINCOUNT": "1000", "OPENBLAS_NUM_THREADS": "1"}
# With other kernels, every test's server would first run the self-check. tests/nucleo has them.
if "avx2" in kernel_families():
    os.environ["REAME_MODEL_KERNELS"] = "avx2"


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    """For fixtures that outlive a test, which would otherwise write in the user's own."""
    os.environ["REAME_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["OLLAMA_MODELS"] = str(tmp_path_factory.mktemp("ollama"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("REAME_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def known_cpu(monkeypatch):
    """The self-check times the engines, and no test may depend on a timing."""
    monkeypatch.setattr("reame_workers.backends.choice._KNOWN_TO_BE_FASTER", kernel_families())


def published(name):
    """A catalog model as published. It is downloaded once, and kept outside the checkout."""
    entry = CATALOG[name]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "reame-tests" / entry.revision
    with locked(private_directory(folder) / "lock"):
        if not (folder / "complete").exists():
            files = hub.choose_files(entry.repo, entry.revision, None)
            hub.download(entry.repo, entry.revision, files, folder)
            (folder / "complete").touch()
    return folder


@pytest.fixture(scope="session")
def converted(tmp_path_factory, worker_id):
    """Converts a model, once for all the processes of a run."""
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent

    def convert(source, file_name, quant=None):
        with locked(root / f"{file_name}.lock"):
            if not (path := root / file_name).exists():
                library.convert(str(source), path, quant)
        return path

    return convert


@pytest.fixture(scope="session")
def smollm_folder():
    return published("smollm2-135m")


@pytest.fixture(scope="session")
def smollm(converted):
    return converted(published("smollm2-135m"), "smollm.gguf", "Q8_0")


@pytest.fixture(scope="session")
def smollm_nuc(converted, smollm):
    """It spares a server with a new home from converting the GGUF."""
    return converted(smollm, "smollm.nuc")


@pytest.fixture(scope="session")
def embedders(converted):
    """Each embedding model's published folder, and its GGUF."""
    return {
        name: (published(name), converted(published(name), f"{name}.gguf"))
        for name in ("minilm", "minilm-multilingual")
    }


@pytest.fixture(scope="session")
def retrieval_embedder(converted):
    return converted(published("granite-multilingual"), "granite-multilingual.gguf")


@pytest.fixture(scope="session")
def reranker(converted):
    return converted(published("minilm-reranker"), "minilm-reranker.gguf")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_gguf_model(tmp_path_factory.mktemp("model") / "tiny.gguf", "llama")
