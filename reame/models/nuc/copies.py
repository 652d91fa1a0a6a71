"""Keeps a `.nuc` copy of each GGUF that nucleo has run."""

import shutil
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
    folder = private_directory(home() / "models" / ".nucleo")
    # The name is that of Reame 0.1's copies, which still open.
    path = folder / f"{content_digest(gguf)[:32]}-1.nuc"
    with locked(path.with_suffix(".lock")):
        try:
            return path, open_nuc(path)
        except UserError:
            _convert(gguf, path)
            return path, open_nuc(path)


def _convert(gguf: Path, output: Path) -> None:
    from reame.models.nuc.conversion import write_nuc
    from reame.models.nuc.source import GgufSource

    source = GgufSource(gguf)
    for abandoned in output.parent.glob(f".{output.name}.*{PARTIAL_SUFFIX}"):
        abandoned.unlink()
    needed = sum(file.stat().st_size for file in shards(gguf)) + _SPARE_DISK_BYTES
    if needed > (free := shutil.disk_usage(output.parent).free):
        raise UserError(
            f"a copy of the model for nucleo needs {needed >> 20} MB in {output.parent}, "
            f"and {free >> 20} MB are free: use --engine llama"
        )
    log.info("converting the model for nucleo, once", model=str(gguf), copy=str(output))
    write_nuc(source, output)
