"""How a sentence-transformers model makes one vector of its tokens' vectors."""

from pathlib import Path
from typing import Any

import gguf
import msgspec

from reame.errors import UserError
from reame.models.architecture import USE_A_GGUF, read_json

_KNOWN_MODULES = {"Transformer", "Pooling", "Normalize"}
# Newer files name the mode, and older ones have a flag for each.
_MODES = {
    "cls": gguf.PoolingType.CLS,
    "cls_token": gguf.PoolingType.CLS,
    "mean": gguf.PoolingType.MEAN,
    "mean_tokens": gguf.PoolingType.MEAN,
    "lasttoken": gguf.PoolingType.LAST,
}


class _Module(msgspec.Struct):
    type: str


class _Attention(msgspec.Struct):
    is_causal: bool = True
    # The model's own code, which may let a token see those after it.
    auto_map: dict[str, Any] = {}


def has_pooling(folder: Path) -> bool:
    return (folder / "modules.json").exists() and "Pooling" in _modules(folder)


def read_pooling(folder: Path) -> gguf.PoolingType:
    settings = read_json(folder / "1_Pooling" / "config.json", dict[str, Any])
    flags = [key for key, value in settings.items() if value and key.startswith("pooling_mode_")]
    mode = settings.get("pooling_mode") or "+".join(flags).removeprefix("pooling_mode_")
    if not _modules(folder) <= _KNOWN_MODULES or str(mode) not in _MODES:
        raise UserError(f"Reame cannot convert the pooling of this model: {USE_A_GGUF}")
    return _MODES[mode]


def describe_decoder_pooling(writer: gguf.GGUFWriter, folder: Path) -> None:
    """Marks a language model that was trained to embed, such as Qwen3-Embedding."""
    if not has_pooling(folder):
        return
    attention = read_json(folder / "config.json", _Attention)
    is_causal = attention.is_causal and "AutoModel" not in attention.auto_map
    if read_pooling(folder) != gguf.PoolingType.LAST or not is_causal:
        raise UserError(f"Reame cannot convert a decoder that embeds in this way: {USE_A_GGUF}")
    writer.add_pooling_type(gguf.PoolingType.LAST)


def _modules(folder: Path) -> set[str]:
    modules = read_json(folder / "modules.json", list[_Module])
    return {module.type.rpartition(".")[2] for module in modules}
