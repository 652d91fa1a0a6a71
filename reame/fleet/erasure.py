"""What `reame erase` removes from a box's disk, and the note of which order it last obeyed."""

import contextlib
import shutil

from reame.config.settings import Config, home
from reame.system.files import PARTIAL_SUFFIX, replacing


def erase_files(config: Config) -> None:
    for pattern in ("[0-9]*-" + 64 * "[0-9a-f]", f".*{PARTIAL_SUFFIX}", "usage"):
        for path in config.blocks_directory.glob(pattern):
            path.unlink(missing_ok=True)
    for corpus in config.archive_directory.glob("*/"):
        with contextlib.suppress(FileNotFoundError):  # Another worker on this home was first.
            shutil.rmtree(corpus)


def last_erasure() -> str | None:
    try:
        return (home() / "erased").read_text()
    except (OSError, UnicodeDecodeError):
        return None


def note_erasure(order: str) -> None:
    # If this fails, the next start only erases once more.
    with contextlib.suppress(OSError), replacing(home() / "erased") as partial:
        partial.write_text(order)
