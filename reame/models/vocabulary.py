"""Carries a byte-level BPE tokenizer and its chat template from Hugging Face files into a GGUF."""

from pathlib import Path
from typing import Any

import gguf
import msgspec

from reame.errors import UserError
from reame.models.architecture import USE_A_GGUF, read_json
from reame.models.pooling import has_pooling

_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp identifies each pre-tokenizer by name. With a wrong name the model would load but
# tokenize differently from its training, so anything not listed here is refused.
_SPLITTERS = {
    ("gpt-2 words",): "gpt-2",
    ("single digits", "gpt-2 words"): "smollm",
    (_WORDS.replace("DIGITS", r"\p{N}{1,3}"),): "llama-bpe",
    (_WORDS.replace("DIGITS", r"\p{N}"),): "qwen2",
}


class _AddedToken(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _Model(msgspec.Struct):
    type: str = "BPE"
    byte_fallback: bool = False
    vocab: Any = None
    merges: list[str | tuple[str, str]] = []


class _Tokenizer(msgspec.Struct):
    model: _Model
    added_tokens: list[_AddedToken] = []
    pre_tokenizer: dict[str, Any] | None = None
    post_processor: dict[str, Any] | None = None


def describe_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json", _Tokenizer)
    splitter = _SPLITTERS.get(_splitting_steps(tokenizer.pre_tokenizer or {}))
    if tokenizer.model.type != "BPE" or tokenizer.model.byte_fallback or not splitter:
        raise UserError(f"Reame cannot convert the tokenizer of this model: {USE_A_GGUF}")

    entries = {
        index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer.model.vocab.items()
    }
    for added in tokenizer.added_tokens:
        kind = gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
        entries[added.id] = (added.content, kind)
    # Models pad their embedding table past the tokenizer's last id.
    table = [entries.get(i, (f"[PAD{i}]", gguf.TokenType.UNUSED)) for i in range(size)]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list([text for text, _ in table])
    writer.add_token_types([kind for _, kind in table])
    writer.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in tokenizer.model.merges]
    )
    special = gguf.SpecialVocab(folder, n_vocab=size)
    first, last = _added_ends(tokenizer.post_processor or {})
    special.add_special_token = {"bos": first is not None}
    if last is not None and has_pooling(folder):
        # The embedding is this token's vector. It need not be the one that ends a chat's turn.
        special.special_token_ids["eos"] = [text for text, _ in table].index(last)
        special.add_special_token["eos"] = True
    special.add_to_gguf(writer, quiet=True)


def _splitting_steps(step: dict[str, Any]) -> tuple[str, ...]:
    match step:
        case {"type": "Sequence", "pretokenizers": steps}:
            return tuple(name for inner in steps for name in _splitting_steps(inner))
        case {"type": "Digits", "individual_digits": True}:
            return ("single digits",)
        case {"type": "Split", "pattern": {"Regex": str(pattern)}}:
            return (pattern,)
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return ("gpt-2 words",) if step.get("use_regex", True) else ()
        case _:
            return ("unknown",)


def _added_ends(step: dict[str, Any]) -> tuple[str | None, str | None]:
    """The special tokens that the tokenizer puts before and after a text."""
    match step:
        case {"type": "Sequence", "processors": steps}:
            return next(filter(any, map(_added_ends, steps)), (None, None))
        case {"type": "TemplateProcessing", "single": [_, _, *_] as parts}:
            first, *_, last = (part.get("SpecialToken", {}).get("id") for part in parts)
            return first, last
        case _:
            return None, None
