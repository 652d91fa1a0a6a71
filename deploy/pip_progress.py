"""Runs `pip install`, and shows how far it is. pip itself prints nothing of a build, or all of it.

    python pip_progress.py LOG_FILE PIP_INSTALL_ARGUMENTS...

This runs before anything is installed, so it uses only the standard library.
"""

import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

_BUILD = re.compile(r"\s*Building (?:wheel|editable) for ([\w.-]+) ")
# CMake builds with Ninja if it finds it, and otherwise with make.
_NINJA_STEP = re.compile(r"\s*\[(\d+)/(\d+)\] ")
_MAKE_STEP = re.compile(r"\s*\[\s*(\d+)%\] ")
_LINES_OF_A_FAILURE = 30


def stages(output: Iterable[str]) -> Iterator[str]:
    """The stage that each telling line of pip's verbose output is from."""
    package = None
    for line in output:
        if line.startswith("Collecting "):
            yield "Downloading packages"
        elif line.startswith("Installing collected packages"):
            yield "Installing packages"
        elif build := _BUILD.match(line):
            package = build[1]
        elif package and (percent := _percent(line)) is not None:
            yield f"Compiling {package}: {percent // 10 * 10}%"


def _percent(line: str) -> int | None:
    if step := _NINJA_STEP.match(line):
        return 100 * int(step[1]) // int(step[2])
    step = _MAKE_STEP.match(line)
    return int(step[1]) if step else None


def _logged(output: Iterable[str], log: Path) -> Iterator[str]:
    with log.open("w", encoding="utf-8", buffering=1) as file:
        for line in output:
            file.write(line)
            yield line


def install(log: Path, arguments: list[str]) -> int:
    command = [sys.executable, "-m", "pip", "install", "--verbose", *arguments]
    started, shown = time.monotonic(), set()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as pip:
        assert pip.stdout
        for stage in stages(_logged(pip.stdout, log)):
            if stage not in shown:
                shown.add(stage)
                minutes, seconds = divmod(int(time.monotonic() - started), 60)
                print(f"{minutes:3}:{seconds:02}  {stage}", flush=True)
    if pip.returncode:
        _report_failure(log)
    return pip.returncode


def _report_failure(log: Path) -> None:
    lines = log.read_text(encoding="utf-8").splitlines()
    print(*lines[-_LINES_OF_A_FAILURE:], sep="\n", file=sys.stderr)
    advice = f"pip failed. Its whole output is in {log}, and docs/install.md says what Reame needs."
    print(f"\n{advice}", file=sys.stderr)


if __name__ == "__main__":
    try:
        sys.exit(install(Path(sys.argv[1]), sys.argv[2:]))
    except KeyboardInterrupt:
        sys.exit(130)
