"""The manual's commands that no test can run: why not, and what is checked of each instead."""

import contextlib
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import click

from reame.cli.main import reame
from reame.config.sources import SETTINGS
from tests.manual.pages import ROOT
from tests.support.servers import need

# What the benchmarks' page has its reader fetch or build first.
_BENCHMARK_FOLDERS = ("DATA", "openvino", "onnxruntime")
_BENCHMARK_FILES = (
    *("build/bin/llama-server", "build/bin/llama-bench", "ollama"),
    *("peer/bin/python", "model.onnx", "RECORD"),
)


def words(text):
    return shlex.split(text.replace("\\\n", " "))


def _after(word, text):
    """The arguments of the program or the flag that is named `word`."""
    found = words(text)
    return found[[Path(each).name for each in found].index(word) + 1 :]


@contextlib.contextmanager
def _only_parsing():
    with mock.patch.object(click.Command, "invoke"):
        yield


def parses_as_reame(text):
    with _only_parsing():
        reame(_after("reame", text), standalone_mode=False)


def parses_as_benchmark(text):
    for name in _BENCHMARK_FOLDERS:
        Path(name).mkdir(exist_ok=True)
    for path in map(Path, _BENCHMARK_FILES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    module, *arguments = _after("-m", text)
    with _only_parsing(), mock.patch.object(sys, "argv", [module, *arguments]):
        try:
            # runpy warns if another test has imported the module.
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                runpy.run_module(module, run_name="__main__")
        except SystemExit as end:
            assert not end.code, "its parser refuses it"
        else:
            raise AssertionError(f"{module} is not a command")


def make_has_it(text):
    arguments = _after("make", text.replace("-C /opt/reame", ""))
    makefile = (ROOT / "Makefile").read_text()
    for variable in re.findall(r"\b([A-Z_]+)=", text):
        assert f"$({variable})" in makefile, f"the Makefile does not use {variable}"
    planned = subprocess.run(
        [need("make"), "--dry-run", f"VENV={Path.cwd()}/venv", *arguments],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    assert planned.returncode == 0, planned.stderr


def pins_agree(text):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for pin in re.findall(r"[\w-]+==[\w.]+", text):
        assert pin in project["dependencies"], f"Reame does not ask for {pin}"


def units_exist(text):
    for unit in re.findall(r"\breame-\w+", text):
        assert (ROOT / f"deploy/systemd/{unit}.service").exists(), f"there is no unit {unit}"


def compose_has_it(text):
    compose = (ROOT / "docker-compose.yml").read_text()
    for variable in re.findall(r"\b([A-Z_]+)=", text):
        assert f"${{{variable}" in compose, f"the Compose file does not use {variable}"
    for service in re.findall(r"--scale (\w+)=", text):
        assert f"\n  {service}:\n" in compose, f"there is no service {service}"


def formula_has_it(text):
    formula = (ROOT / "deploy/homebrew/reame.rb").read_text()
    for variable in re.findall(r"\b(HOMEBREW_REAME\w+)=", text):
        assert variable in formula, f"the formula does not use {variable}"


def names_exist(text):
    """For every command that is not run: the repository's files and the settings that it names."""
    assert subprocess.run(["bash", "-n", "-c", text]).returncode == 0, "the shell refuses it"
    paths = r"(?:deploy|tests|docs|bench)/[\w./*-]+|constraints\.txt"
    for path in re.findall(rf"(?:(?<=/opt/reame/)|(?<=PWD/)|(?<![\w/]))(?:{paths})", text):
        assert list(ROOT.glob(path)), f"the repository has no {path}"
    variables = {"REAME_HOME", *(setting.variable for setting in SETTINGS.values())}
    for variable in re.findall(r"\bREAME_\w+", text):
        assert variable in variables, f"there is no setting {variable}"


class Exemption(NamedTuple):
    pattern: str
    reason: str
    check: Callable[[str], None] | None = None


EXEMPTIONS = [
    Exemption(r"^make ", "It installs Reame, or runs these very tests", make_has_it),
    Exemption(r"^HYPOTHESIS_PROFILE=long ", "It runs some of these tests, for ten minutes"),
    Exemption(r"^git pull$", "It fetches from another host"),
    Exemption(r"^python3 -m venv ~/reame$", "It is the first step of an install"),
    Exemption(r"\bpip install ", "It installs packages from a registry", pins_agree),
    Exemption(r"^~/reame/bin/reame ", "It needs the install before it", parses_as_reame),
    Exemption(r"\bbrew ", "It needs Homebrew, and installs into the system", formula_has_it),
    Exemption(
        r"\bdocker compose ",
        "It needs a Docker engine. tests/fleet runs the services' own commands",
        compose_has_it,
    ),
    Exemption(
        r"^(useradd|install|cp /opt/reame/|systemctl)",
        "It changes the system, as root. tests/fleet runs the units' own commands",
        units_exist,
    ),
    Exemption(r"^/opt/reame/\.venv/bin/reame ", "It uses the system's folders", parses_as_reame),
    Exemption(
        r"^reame .* (10\.0\.0\.\d+|https://reame\.example\.org)",
        "It names another host",
        parses_as_reame,
    ),
    Exemption(
        r"^(\.venv/bin/)?python -m bench\b",
        "A benchmark takes minutes or hours, on real models and data",
        parses_as_benchmark,
    ),
    Exemption(r"^cmake (-B|--build) build ", "It compiles llama.cpp, for the benchmarks"),
    Exemption(r"^peer/bin/", "It exports a model with another engine's tools, for the benchmarks"),
]


def exemption(text):
    return next((each for each in EXEMPTIONS if re.search(each.pattern, text)), None)
