"""`make run` serves the largest SmolLM2 that the box has the memory, the disk and the cores for."""

import subprocess
import sys

import pytest

from reame.cli.first_model import choose
from reame.errors import UserError
from reame.models import library


@pytest.mark.parametrize(
    ("memory_gb", "disk_gb", "cores", "name"),
    [
        (60, 500, 16, "smollm2-1.7b"),
        (3.4, 20, 2, "smollm2-1.7b"),
        (1.6, 20, 2, "smollm2-360m"),
        (3.4, 5, 2, "smollm2-360m"),
        (3.4, 20, 1, "smollm2-360m"),
        (0.7, 20, 1, "smollm2-135m"),
        (3.4, 1, 2, "smollm2-135m"),
    ],
)
def test_the_model_fits_the_box(home, memory_gb, disk_gb, cores, name):
    assert choose(memory_gb, disk_gb, cores).name == name


def test_a_model_that_is_here_needs_no_disk(home):
    folder = library.as_remote("smollm2-1.7b").directory
    folder.mkdir(parents=True)
    (folder / "model.gguf").touch()
    assert choose(3.4, 0.1, 2).name == "smollm2-1.7b"


@pytest.mark.parametrize(("memory_gb", "disk_gb"), [(0.3, 20.0), (3.4, 0.2)])
def test_a_box_that_is_too_small_is_told_what_it_lacks(home, memory_gb, disk_gb):
    with pytest.raises(UserError, match=f"needs 0.6 GB of memory .* has {memory_gb} and {disk_gb}"):
        choose(memory_gb, disk_gb, 2)


def test_only_the_name_is_printed_for_make(home):
    command = [sys.executable, "-m", "reame.cli.first_model"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    (name,) = run.stdout.split()
    assert f"{name} fits this box" in run.stderr
