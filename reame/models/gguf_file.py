"""Quick checks on a GGUF, and its identity by content."""

import hashlib
import re
from pathlib import Path

from reame.errors import UserError
from reame.models.damage import how_to_replace
from reame.models.memo import remembered, states_of

SHARD = re.compile(r"-\d{5}-of-(?!0{5})(\d{5})\.gguf$")


def shards(path: Path) -> list[Path]:
    """All the files of a model, given any one of them."""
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
            raise UserError(
                f"{file} is not a GGUF model: name a .gguf file. "
                f"If it is a damaged one, {how_to_replace(file)}"
            )
    return files


def content_digest(path: Path) -> str:
    """The SHA-256 of the model's bytes, remembered for as long as its files do not change."""
    files = shards(path)

    def hash_files() -> str:
        digest = hashlib.sha256()
        for file in files:
            with file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
        return digest.hexdigest()

    return remembered(states_of(files), hash_files)
