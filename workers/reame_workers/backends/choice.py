"""Chooses the engine for a model."""

from pathlib import Path
from typing import NamedTuple

from reame.config.settings import Config
from reame.errors import UserError
from reame.models.gguf_file import content_digest
from reame.models.nuc.copies import converted
from reame.models.nuc.file import NucFile, is_nuc, open_nuc
from reame.models.nuc.gguf_tensors import UnsupportedModelError
from reame_workers.backends.llama.encoder import LlamaEncoder
from reame_workers.backends.llama.loading import load_llama
from reame_workers.backends.nucleo.encoder import NucleoEncoder
from reame_workers.backends.nucleo.loading import chosen_kernels, load_nucleo
from reame_workers.backends.protocol import Backend, Encoder, Tokenizer
from reame_workers.backends.self_check.report import Report, self_check

# The kernel families that were measured to beat llama.cpp. For the others, a self-check decides.
_KNOWN_TO_BE_FASTER = ("avx2",)


class Choice(NamedTuple):
    on_nucleo: bool
    # For the log, and for `reame doctor`.
    reason: str


class Loaded(NamedTuple):
    backend: Backend
    tokenizer: Tokenizer
    digest: str
    reason: str


def load_model(path: Path, config: Config, threads: int) -> Loaded:
    file, reason = _file_for_nucleo(path, config, threads)
    if file:
        return Loaded(*load_nucleo(file, config, threads), file.digest, reason)
    return Loaded(*load_llama(path, config, threads), content_digest(path), reason)


def load_encoder(path: Path, config: Config, threads: int) -> tuple[Encoder, str]:
    """Also returns why that engine was chosen.

    An encoder that nucleo cannot run goes to llama.cpp even if `model.engine` names nucleo, because
    the encoders that start beside a language model get that model's settings.
    """
    on_nucleo, reason = choose_engine(config, threads)
    if on_nucleo:
        try:
            return NucleoEncoder(path, config, threads), reason
        except UnsupportedModelError as error:
            reason = f"nucleo cannot run this model, since {error.reason}"
    return LlamaEncoder(path, config, threads), reason


def choose_engine(config: Config, threads: int) -> Choice:
    """The engine for the models that both can run."""
    if config.model.engine != "auto":
        return Choice(config.model.engine == "nucleo", "model.engine says so")
    kernels = chosen_kernels(config)
    if kernels == "reference":
        return Choice(False, "nucleo has no fast kernels for this CPU")
    if kernels in _KNOWN_TO_BE_FASTER:
        return Choice(True, f"nucleo's {kernels} kernels are known to be faster")
    try:
        return _decide(self_check(kernels, threads), kernels)
    except UserError as error:
        return Choice(False, str(error))


def _decide(report: Report, kernels: str) -> Choice:
    if not report.is_right:
        return Choice(False, f"nucleo's {kernels} kernels gave wrong results in the self-check")
    reason = f"nucleo ran at {report.speedup:.2f} times llama.cpp's speed in the self-check"
    return Choice(report.speedup > 1, reason)


def _file_for_nucleo(path: Path, config: Config, threads: int) -> tuple[NucFile | None, str]:
    """The file is None if the model is to run on llama.cpp."""
    if is_nuc(path):
        if config.model.engine == "llama":
            raise UserError("llama.cpp cannot read a .nuc file: name the GGUF, or drop --engine")
        return open_nuc(path), "it is a .nuc file"
    may_fall_back = config.model.engine == "auto"
    if may_fall_back and config.memory.kv_cache_type == "q4_0":
        return None, "nucleo keeps KV only in f16 or q8_0"
    on_nucleo, reason = choose_engine(config, threads)
    if not on_nucleo:
        return None, reason
    try:
        return converted(path)[1], reason
    except UserError as error:  # This includes a full disk: llama.cpp needs no converted copy.
        if not may_fall_back:
            raise
        return None, str(error).removesuffix(": use --engine llama")
