"""Keeps a `.nuc` copy of each GGUF that nucleo has run."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import structlog

from reame.config.settings import home
from reame.errors import UserError
from reame.models.gguf_file import content_digest, shards
from reame.models.nuc.file import NucFile, open_nuc
from reame.system.files import PARTIAL_SUFFIX, locked, private_directory

log = structlog.get_logger()

# A copy only makes a model faster, so it must not take the room that users' data needs.
_SPARE_DISK_BYTES = 256 << 20


def converted(gguf: Path) -> tuple[Path, NucFile]:
    """Returns the model's `.nuc` file. It is converted only if it is missing or damaged."""
    private_directory(_folder())
    path = _copy_of(gguf)
    with locked(path.with_suffix(".lock")):
        try:
            return path, open_nuc(path)
        except UserError:
            _convert(gguf, path)
            return path, open_nuc(path)


@contextlib.contextmanager
def locked_copies(gguf: Path) -> Iterator[list[Path]]:
    """Yields the model's copy and any unfinished ones, and keeps workers from making another."""
    path = None
    # Finding the copy reads the whole model. One that cannot be read has none that can be found.
    with contextlib.suppress(OSError):
        path = _copy_of(gguf) if any(_folder().glob("*.nuc*")) else None
    if path is None or not (path.exists() or _unfinished(path)):
        yield []
        return
    with locked(path.with_suffix(".lock")):
        yield [each for each in (path, *_unfinished(path)) if each.exists()]


def _folder() -> Path:
    return home() / "models" / ".nucleo"


def _copy_of(gguf: Path) -> Path:
    # The name is that of Reame 0.1's copies, which still open.
    return _folder() / f"{content_digest(gguf)[:32]}-1.nuc"


def _unfinished(copy: Path) -> list[Path]:
    return list(copy.parent.glob(f".{copy.name}.*{PARTIAL_SUFFIX}"))


def _convert(gguf: Path, output: Path) -> None:
    from reame.models.nuc.conversion import write_nuc
    from reame.models.nuc.source import GgufSource

    source = GgufSource(gguf)
    for abandoned in _unfinished(output):
        abandoned.unlink()
    needed = sum(file.stat().st_size for file in shards(gguf)) + _SPARE_DISK_BYTES
    if needed > (free := shutil.disk_usage(output.parent).free):
        raise UserError(
            f"a copy of the model for nucleo needs {needed >> 20} MB in {output.parent}, "
            f"and {free >> 20} MB are free: use --engine llama"
        )
    log.info("converting the model for nucleo, once", model=str(gguf), copy=str(output))
    write_nuc(source, output)
