"""Remembers digests that are slow to work out, such as a whole model's, across starts."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from reame.config.settings import home
from reame.errors import UserError
from reame.system.files import private_directory, replacing


def states_of(files: Iterable[Path]) -> list[tuple[int, ...]]:
    """Changes whenever any of the files is written to or replaced."""
    return [
        (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for stat in map(Path.stat, files)
    ]


def remembered(key: object, digest: Callable[[], str]) -> str:
    """Returns `digest()`, cached on disk under the `repr` of `key`. It must be 64 hex digits."""
    memo = home() / "models" / ".digests" / hashlib.sha256(repr(key).encode()).hexdigest()
    with contextlib.suppress(OSError, UnicodeDecodeError):
        if re.fullmatch("[0-9a-f]{64}", known := memo.read_text()):
            return known
    found = digest()
    # If the home is full or read-only, the digest is computed again at the next start.
    with contextlib.suppress(OSError, UserError):
        private_directory(memo.parent)
        with replacing(memo) as partial:
            partial.write_text(found)
    return found
