"""Finds the models that Ollama and LM Studio have downloaded. Their folders are only read."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from reame.models.gguf_file import shards
from reame.models.gguf_names import match_quant, model_files, shortest_tag

# Where Ollama keeps its models when it runs as a Linux service.
_OLLAMA_SERVICE_FOLDERS = ("/usr/share/ollama/.ollama/models", "/var/lib/ollama/models")
_OLLAMA_LAYER = "application/vnd.ollama.image."
_OLLAMA_DIGEST = re.compile(r"sha256[:-]([0-9a-f]{64})")
_HUB_HOSTS = ("hf.co", "huggingface.co")


class Download(NamedTuple):
    name: str
    path: Path
    program: str
    # If it came from Hugging Face: the repo, and a file name that tells its quantization.
    repo: str = ""
    file: str = ""


class _Layer(msgspec.Struct, rename="camel"):
    media_type: str
    digest: str


class _Manifest(msgspec.Struct):
    layers: list[_Layer]


class _LmStudioSettings(msgspec.Struct, rename="camel"):
    downloads_folder: str


def downloads() -> list[Download]:
    found: dict[str, Download] = {}
    for each in (*_from_ollama(), *_from_lm_studio()):
        found.setdefault(each.name.lower(), each)
    return list(found.values())


def ollama_model(name: str) -> Download | None:
    """As in Ollama, a name without a tag means `:latest`."""
    names = name.lower(), f"{name.lower()}:latest"
    return next((each for each in _from_ollama() if each.name.lower() in names), None)


def copy_of(repo: str, quant: str | None) -> Path | None:
    """A GGUF of this Hugging Face repo."""
    files = {each.file: each.path for each in downloads() if each.repo.lower() == repo.lower()}
    chosen = match_quant(list(files), quant)
    return files[chosen] if chosen else None


def _from_ollama() -> Iterator[Download]:
    own = os.environ.get("OLLAMA_MODELS")
    for folder in [own] if own else ["~/.ollama/models", *_OLLAMA_SERVICE_FOLDERS]:
        root = Path(folder).expanduser().absolute()
        for manifest in _matching(root, "manifests/*/*/*/*"):
            if weights := _ollama_weights(manifest, root / "blobs"):
                host, owner, model, tag = manifest.parts[-4:]
                name = f"{host}/{owner}/{model}:{tag}"
                if host == "registry.ollama.ai":
                    name = f"{owner}/{model}:{tag}".removeprefix("library/")
                repo = f"{owner}/{model}" if host in _HUB_HOSTS else ""
                yield Download(name, weights, "Ollama", repo, f"{tag}.gguf")


def _ollama_weights(manifest: Path, blobs: Path) -> Path | None:
    """None for a cloud model, an unfinished one, or one that its weights alone do not make."""
    with contextlib.suppress(OSError, ValueError):
        layers = msgspec.json.decode(manifest.read_bytes(), type=_Manifest).layers
        kinds = [layer.media_type.removeprefix(_OLLAMA_LAYER) for layer in layers]
        if kinds.count("model") == 1 and "adapter" not in kinds:
            digest = _OLLAMA_DIGEST.fullmatch(layers[kinds.index("model")].digest)
            if digest and (weights := blobs / f"sha256-{digest[1]}").is_file():
                return weights
    return None


def _from_lm_studio() -> Iterator[Download]:
    for root in _lm_studio_folders():
        for folder in _matching(root, "*/*/"):
            repo = folder.relative_to(root).as_posix()
            names = {str(file.relative_to(folder)) for file in _matching(folder, "**/*.gguf")}
            models = [
                name for name in model_files(names) if names >= set(map(str, shards(Path(name))))
            ]
            for file in models:
                name = f"{repo}:{shortest_tag(file, models)}"
                yield Download(name, folder / file, "LM Studio", repo, file)


def _lm_studio_folders() -> Iterator[Path]:
    homes = [Path.home() / ".lmstudio", Path.home() / ".cache/lm-studio"]
    with contextlib.suppress(OSError, ValueError):
        homes.insert(0, Path((Path.home() / ".lmstudio-home-pointer").read_text().strip()))
    for home in homes:
        with contextlib.suppress(OSError, ValueError):
            settings = (home / "settings.json").read_bytes()
            yield Path(msgspec.json.decode(settings, type=_LmStudioSettings).downloads_folder)
        yield home / "models"


def _matching(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern)) if folder.is_absolute() else []
    except (OSError, ValueError):
        return []
