import shutil

import pytest

from reame.models.catalog import CATALOG
from tests.manual import samples
from tests.manual.shell import GATEWAY_PORT, Shell
from tests.support.hub import mock_hub


@pytest.fixture(scope="module")
def open_shell(tmp_path_factory, reranker):
    """Each shell gets its own copy of the sample files, and a stand-in for Hugging Face."""
    original, scratch = tmp_path_factory.mktemp("samples"), tmp_path_factory.mktemp("models")
    safetensors = samples.write_language_model(scratch / "safetensors")
    samples.write_files(original)
    samples.install_models(original, scratch, safetensors, reranker)
    files = {path.name: path.read_bytes() for path in safetensors.iterdir()}

    def open_shell():
        folder = tmp_path_factory.mktemp("reader")
        shutil.copytree(original, folder, symlinks=True, dirs_exist_ok=True)
        variables = {
            "HF_ENDPOINT": hub.url,
            "OLLAMA_MODELS": str(folder / ".ollama/models"),
            "REAME_MODEL_THREADS": "1",
            "REAME_TASKS_EMBEDDING_MODELS": "minilm",  # One worker fewer to start.
        }
        return Shell(folder, variables)

    with mock_hub() as hub:
        hub.repos = {entry.repo: files for entry in CATALOG.values()}
        yield open_shell


@pytest.fixture(scope="module")
def shared_port(open_shell):
    """That of one server, for all the pages that call a server and start none."""
    with open_shell() as shell:
        shell.run("reame run smollm2-1.7b --serve")
        yield shell.port(GATEWAY_PORT)
