"""An earlier release, unpacked from this clone's history and run with today's packages."""

import shutil
import subprocess
import sys
from pathlib import Path

_CLONE = Path(__file__).parent.parent
_SOURCES = ("", "arca", "gateway", "workers")


def unpack_release(commit: str, directory: Path) -> list[str]:
    """Builds its C core, and returns the command that is its `reame`."""
    archive, build = directory / "release.tar", directory / "build"
    _run("git", "-C", _CLONE, "archive", "--output", archive, commit)
    shutil.unpack_archive(archive, directory)
    _run("cmake", "-S", directory, "-B", build, "-DCMAKE_BUILD_TYPE=Release")
    _run("cmake", "--build", build)
    _run("cmake", "--install", build, "--prefix", directory / "workers")
    packages = [each for each in sys.path if Path(each).name == "site-packages"]
    path = ":".join([*(str(directory / source) for source in _SOURCES), *packages])
    # Without -S and -P, the installed release or the clone would be imported instead.
    return ["env", f"PYTHONPATH={path}", sys.executable, "-S", "-P", "-m", "reame"]


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
