"""`make install` shows how far a real pip is with a build, and why one failed."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "deploy/pip_progress.py"
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import os, pathlib, sys, zipfile

INFO = "sample-1.dist-info"
FILES = {
    "METADATA": "Metadata-Version: 2.1\\nName: sample\\nVersion: 1\\n",
    "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    "RECORD": "",
}

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    pathlib.Path(folder, INFO).mkdir()
    pathlib.Path(folder, INFO, "METADATA").write_text(FILES["METADATA"])
    return INFO

def build_wheel(folder, config_settings=None, metadata_directory=None):
    output = pathlib.Path("output").read_text()
    print(output, flush=True)
    if "error" in output:
        sys.exit(1)
    with zipfile.ZipFile(os.path.join(folder, "sample-1-py3-none-any.whl"), "w") as wheel:
        for name, text in FILES.items():
            wheel.writestr(f"{INFO}/{name}", text)
    return "sample-1-py3-none-any.whl"
"""


def install(folder, build_output):
    """Installs a package whose build prints `build_output`."""
    (folder / "pyproject.toml").write_text(PYPROJECT)
    (folder / "backend.py").write_text(BACKEND)
    (folder / "output").write_text(build_output)
    options = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--target", folder / "site"]
    command = [sys.executable, SCRIPT, folder / "log", *options, folder]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    "steps",
    [
        "[20/80] c++ a.cpp\n[21/80] c++ b.cpp\n[80/80] Linking",
        "[ 25%] Building a.o\n[ 26%] Building b.o\n[100%] Built target",
    ],
    ids=["ninja", "make"],
)
def test_each_stage_is_shown_once(tmp_path, steps):
    run = install(tmp_path, steps)
    assert run.returncode == 0, run.stderr
    assert [line.split(maxsplit=1)[1] for line in run.stdout.splitlines()] == [
        "Compiling sample: 20%",
        "Compiling sample: 100%",
        "Installing packages",
    ]


def test_a_failure_shows_its_cause_and_names_the_log(tmp_path):
    cause = "c++: fatal error: Killed signal terminated program cc1plus"
    run = install(tmp_path, f"[1/2] c++ a.cpp\n{cause}")
    assert run.returncode != 0
    assert cause in run.stderr
    assert str(tmp_path / "log") in run.stderr
    assert "[1/2] c++ a.cpp" in (tmp_path / "log").read_text()
