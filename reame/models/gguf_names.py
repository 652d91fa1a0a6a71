"""Tells from their names which of a repository's GGUF files are the model, and in which type."""

import re
from collections.abc import Iterable
from pathlib import Path

from reame.errors import UserError
from reame.models.gguf_file import SHARD, shards

_PREFERRED_QUANTS = ("Q4_K_M", "Q4_0", "Q5_K_M", "Q8_0", "Q4_K_XL", "MXFP4")
_QUANT = re.compile(r"(?<![a-z0-9])(?:UD-)?(?:[IT]?Q\d|B?FP?(?:16|32)|(?:MX|NV)FP4)\w*", re.I)

_DRAFT_HEADS = r"mtp|eagle\d|dflash\d?|dspark"
# A vision projector, or a head that drafts for the model. Neither can run alone.
_ATTACHMENT = re.compile(rf"mmproj|(^|/)({_DRAFT_HEADS})[-_./]", re.I)
# A whole model can be named so too, such as one that has its head built in.
_MAYBE_ATTACHMENT = re.compile(rf"(?<![a-z])({_DRAFT_HEADS}|draft(er)?|lora)(?![a-z])", re.I)
# The same word marks a model that was quantized with such a matrix, but that one names its type.
_IMPORTANCE_MATRIX = re.compile(r"(?<![a-z])imat(rix)?(?![a-z])", re.I)


def model_files(names: Iterable[str]) -> list[str]:
    """One name for each model: its only file, or its first shard."""
    ggufs = sorted(name for name in names if name.endswith(".gguf") and not _is_attachment(name))
    ggufs = [name for name in ggufs if not _MAYBE_ATTACHMENT.search(name)] or ggufs
    models: dict[str, str] = {}
    # Some repositories have a model both merged and split. The merged name is the shorter.
    for name in sorted(ggufs, key=len):
        models.setdefault(_unsplit(name), name)
    return sorted(models.values())


def pick_gguf(repo: str, names: Iterable[str], quant: str | None) -> tuple[str, ...]:
    """Every shard of one model among `names`."""
    models = model_files(names)
    if chosen := match_quant(models, quant):
        return tuple(map(str, shards(Path(chosen))))
    choices = ", ".join(map(_unsplit, models))
    raise UserError(f"choose a file of {repo} as {repo}:QUANT; it has {choices}")


def match_quant(models: list[str], quant: str | None) -> str | None:
    """`quant` is a type, or any other end of a file's name. Without it, the usual type is taken."""
    for wanted in (quant,) if quant else _PREFERRED_QUANTS:
        ending = re.compile(rf"(^|[-._/]){re.escape(wanted)}\.gguf$", re.I)
        matching = [model for model in models if ending.search(_unsplit(model))]
        matching = matching or [model for model in models if _quant_of(model) == wanted.upper()]
        if matching:
            return min(matching, key=lambda model: len(_unsplit(model)))
    return models[0] if len(models) == 1 and not quant else None


def shortest_tag(model: str, models: list[str]) -> str:
    """What to write after the colon to get this one of a repository's models."""
    quant = _quant_of(model)
    if quant and match_quant(models, quant) == model:
        return quant
    return Path(_unsplit(model)).stem


def _is_attachment(name: str) -> bool:
    is_matrix = _IMPORTANCE_MATRIX.search(Path(name).name) and not _quant_of(name)
    return bool(is_matrix or _ATTACHMENT.search(name))


def _quant_of(name: str) -> str:
    """The last type named, since a name may also give the type that it was made from."""
    types = _QUANT.findall(Path(name).name)
    return str(types[-1]).upper() if types else ""


def _unsplit(name: str) -> str:
    return SHARD.sub("", name).removesuffix(".gguf") + ".gguf"
