"""Chooses the engine for a model, and converts the model if that engine needs it."""

from pathlib import Path
from typing import NamedTuple

from reame.config.settings import Config, home
from reame.errors import UserError
from reame.models.gguf_file import content_digest
from reame.models.library import LocalModel
from reame.models.nuc.file import FORMAT_VERSION, NucFile, is_nuc, open_nuc
from reame.models.nuc.gguf_tensors import UnsupportedModelError
from reame.system.files import PARTIAL_SUFFIX, locked, private_directory
from reame_workers.backends.llama.encoder import LlamaEncoder
from reame_workers.backends.llama.loading import load_llama
from reame_workers.backends.nucleo.encoder import NucleoEncoder
from reame_workers.backends.nucleo.loading import chosen_kernels, load_nucleo
from reame_workers.backends.protocol import Backend, Encoder, Tokenizer

# Why `auto` stays on llama.cpp with these kernels.
_NOT_KNOWN_TO_BE_FASTER = {
    "neon": "nucleo's speed on ARM has not been measured; try --engine nucleo",
    "reference": "nucleo has no fast kernels for this CPU",
}


class Loaded(NamedTuple):
    backend: Backend
    tokenizer: Tokenizer
    digest: str
    # Why this engine was chosen, for the log.
    reason: str


def load_model(model: LocalModel, config: Config, threads: int) -> Loaded:
    file, reason = _choose(model, config)
    if file:
        return Loaded(*load_nucleo(file, config, threads), file.digest, reason)
    return Loaded(*load_llama(model.path, config, threads), content_digest(model.path), reason)


def load_encoder(path: Path, config: Config, threads: int) -> tuple[Encoder, str]:
    """Also returns why that engine was chosen.

    An encoder that nucleo cannot run goes to llama.cpp even if `model.engine` names nucleo, because
    the encoders that start beside a language model get that model's settings.
    """
    engine, reason = config.model.engine, "model.engine says so"
    if engine == "auto":
        kernels = chosen_kernels(config)
        engine = "llama" if kernels == "reference" else "nucleo"
        reason = _NOT_KNOWN_TO_BE_FASTER[kernels] if engine == "llama" else "it supports this model"
    if engine == "nucleo":
        try:
            return NucleoEncoder(path, config, threads), reason
        except UnsupportedModelError as error:
            reason = f"nucleo cannot run this model, since {error.reason}"
    return LlamaEncoder(path, config, threads), reason


def _choose(model: LocalModel, config: Config) -> tuple[NucFile | None, str]:
    """The file for nucleo, or None for llama.cpp."""
    engine = config.model.engine
    if is_nuc(model.path):
        if engine == "llama":
            raise UserError("llama.cpp cannot read a .nuc file: name the GGUF, or drop --engine")
        return open_nuc(model.path), "it is a .nuc file"
    if engine != "auto":
        return converted(model.path)[1] if engine == "nucleo" else None, "model.engine says so"
    if not model.is_installed:
        return None, "it is a .gguf path; --engine nucleo converts it"
    if config.memory.kv_cache_type not in ("auto", "f16"):
        return None, "nucleo keeps KV only in f16"
    if reason := _NOT_KNOWN_TO_BE_FASTER.get(chosen_kernels(config)):
        return None, reason
    try:
        return converted(model.path)[1], "it supports this model, and is faster on this CPU"
    except UserError as error:  # This includes a full disk: llama.cpp needs no converted copy.
        return None, str(error).removesuffix(": use --engine llama")


def converted(gguf: Path) -> tuple[Path, NucFile]:
    """Returns the model's `.nuc` file. It is converted only if it is missing or damaged."""
    folder = private_directory(home() / "models" / ".nucleo")
    path = folder / f"{content_digest(gguf)[:32]}-{FORMAT_VERSION}.nuc"
    with locked(path.with_suffix(".lock")):
        try:
            return path, open_nuc(path)
        except UserError:
            from reame.models.nuc.conversion import write_nuc
            from reame.models.nuc.source import GgufSource

            for abandoned in folder.glob(f".{path.name}.*{PARTIAL_SUFFIX}"):
                abandoned.unlink()
            write_nuc(GgufSource(gguf), path)
            return path, open_nuc(path)
