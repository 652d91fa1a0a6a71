"""The models on this box that have a name, and what their headers say about them."""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

from reame.config.settings import home
from reame.errors import UserError
from reame.models import library, other_programs
from reame.models.catalog import CATALOG
from reame.models.gguf_file import shards
from reame.models.gguf_header import GgufHeader, read_header
from reame.models.memo import states_of
from reame.models.nuc.file import is_nuc, open_nuc
from reame.protocol.heartbeats import ModelKind

# One number of a key and one of a value, in f16.
_KV_VALUE_BYTES = 4


class Facts(NamedTuple):
    kind: ModelKind
    trained_context: int
    # In f16. It is too high for a model with layers that keep no KV.
    kv_token_bytes: int
    size_bytes: int
    modified_at: int


class Listed(NamedTuple):
    # It means this file wherever a command takes a MODEL.
    name: str
    path: Path
    # The one that downloaded it.
    program: str
    facts: Facts


def local_models() -> list[Listed]:
    """Reame's own come first. A file that is no whole GGUF is left out."""
    named = [(name, path, "Reame") for name, path in installed().items()]
    named += [each[:3] for each in other_programs.downloads()]
    models: dict[str, Listed] = {}
    for name, path, program in named:
        with contextlib.suppress(OSError, UserError):
            models.setdefault(name, Listed(name, path, program, facts_of(path)))
    return list(models.values())


def find_local(name: str) -> Listed | None:
    """By any of its names. A name is never taken for a path, and nothing is downloaded."""
    models = {model.name: model for model in local_models()}
    if name in models:
        return models[name]
    if (remote := library.as_remote(name)) and (path := library.local_file(remote)):
        return next((model for model in models.values() if model.path == path), None)
    ollama = other_programs.ollama_model(name)
    return models.get(ollama.name) if ollama else None


def facts_of(path: Path) -> Facts:
    files = shards(path)
    return _read_facts(tuple(files), tuple(states_of(files)))


@functools.lru_cache(256)
def _read_facts(files: tuple[Path, ...], _states: object) -> Facts:
    size_bytes = sum(file.stat().st_size for file in files)
    modified_at = int(files[0].stat().st_mtime)
    if is_nuc(files[0]):
        shape = open_nuc(files[0]).manifest.shape
        token_bytes = _KV_VALUE_BYTES * shape.layers * shape.kv_heads * shape.head_size
        return Facts("text", shape.context, token_bytes, size_bytes, modified_at)
    header = read_header(files[0])
    kind: ModelKind = "rerank" if header.reranks else "embedding" if header.embeds else "text"
    token_bytes = _kv_token_bytes(header) if kind == "text" else 0
    return Facts(kind, _number(header, "context_length"), token_bytes, size_bytes, modified_at)


def _kv_token_bytes(header: GgufHeader) -> int:
    heads = _number(header, "attention.head_count")
    head_size = _number(header, "attention.key_length")
    head_size = head_size or _number(header, "embedding_length") // max(1, heads)
    kv_heads = _number(header, "attention.head_count_kv") or heads
    return _KV_VALUE_BYTES * _number(header, "block_count") * kv_heads * head_size


def _number(header: GgufHeader, key: str) -> int:
    value = header.settings.get(f"{header.architecture}.{key}")
    return value if isinstance(value, int) else 0


def installed() -> dict[str, Path]:
    """A folder is named for a catalog entry, or else `owner--repo` or `owner--repo--QUANT`."""
    names = list(CATALOG)
    for folder in sorted(home().glob("models/*--*")):
        owner, repo, *quant = folder.name.split("--", 2)
        names.append(":".join([f"{owner}/{repo}", *quant]))
    remotes = {name: library.as_remote(name) for name in names}
    files = {name: library.installed_file(remote) for name, remote in remotes.items() if remote}
    return {name: file for name, file in files.items() if file}
