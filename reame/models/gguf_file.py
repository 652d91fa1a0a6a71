"""Quick checks on a GGUF, and its identity by content."""

import contextlib
import hashlib
import re
from pathlib import Path

from reame.config import home
from reame.errors import UserError
from reame.files import private_directory, replacing

SHARD = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


def shards(path: Path) -> list[Path]:
    """All the files of the model that `path` is, or is a part of."""
    match = SHARD.search(path.name)
    if not match:
        return [path]
    stem, count = path.name[: match.start()], int(match[1])
    return [path.with_name(f"{stem}-{n:05}-of-{count:05}.gguf") for n in range(1, count + 1)]


def check_gguf(path: Path) -> list[Path]:
    """Refuses what is plainly not a GGUF, and returns the model's files."""
    files = shards(path)
    for file in files:
        try:
            with file.open("rb") as stream:
                magic = stream.read(4)
        except OSError as error:
            raise UserError(f"cannot read the model {file}: {error.strerror}") from None
        if magic != b"GGUF":
            raise UserError(f"{file} is not a GGUF model: name a .gguf file, or see `reame list`")
    return files


def content_digest(path: Path) -> str:
    """The SHA-256 of the model's bytes, remembered for as long as its files do not change."""
    files = shards(path)
    states = [
        (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for stat in map(Path.stat, files)
    ]
    memo = home() / "models" / ".digests" / hashlib.sha256(repr(states).encode()).hexdigest()
    with contextlib.suppress(OSError, UnicodeDecodeError):
        if re.fullmatch("[0-9a-f]{64}", remembered := memo.read_text()):
            return remembered
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    # A full or read-only home only costs hashing again at the next start.
    with contextlib.suppress(OSError, UserError):
        private_directory(memo.parent)
        with replacing(memo) as partial:
            partial.write_text(digest.hexdigest())
    return digest.hexdigest()
