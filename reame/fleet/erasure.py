"""What `reame erase` removes from a box's disk, and the note of which order the box last obeyed."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from reame.config.settings import Config, home
from reame.errors import UserError
from reame.fleet.directories import directories_of, is_moved, note_directory
from reame.system.files import PARTIAL_SUFFIX, replacing

_BLOCK_FILES = ("[0-9]*-" + 64 * "[0-9a-f]", f".*{PARTIAL_SUFFIX}")
# The blocks' running total, which is counted again when it is missing.
_USAGE_FILE = "usage"


def erase_files(config: Config) -> None:
    """Raises OSError, or UserError if the list of directories cannot be read."""
    for corpus in config.archive_directory.glob("*/"):
        with contextlib.suppress(FileNotFoundError):  # Another worker on this home was first.
            shutil.rmtree(corpus)
    for directory in directories_of("blocks", config):
        for path in (*_block_files(directory), directory / _USAGE_FILE):
            path.unlink(missing_ok=True)


def adopt_blocks_directory(config: Config) -> None:
    """Prepares a moved directory for a worker that starts.

    Blocks that are older than the home's last erasure escaped it: their disk was not mounted, or
    Reame 0.1 wrote them and kept no list of directories.
    """
    note_directory("blocks", config)
    if not is_moved("blocks", config) or last_erasure() is None:
        return
    directory, erased_at = config.blocks_directory, _note_path().stat().st_mtime
    try:
        for path in _block_files(directory):
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_mtime < erased_at:
                    path.unlink()
                    (directory / _USAGE_FILE).unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot erase {error.filename}: {error.strerror}") from None


def last_erasure() -> str | None:
    try:
        return _note_path().read_text()
    except (OSError, UnicodeDecodeError):
        return None


def note_erasure(order: str) -> None:
    # If this fails, the next start only erases once more.
    with contextlib.suppress(OSError), replacing(_note_path()) as partial:
        partial.write_text(order)


def _note_path() -> Path:
    return home() / "erased"


def _block_files(directory: Path) -> Iterator[Path]:
    return (path for pattern in _BLOCK_FILES for path in directory.glob(pattern))
