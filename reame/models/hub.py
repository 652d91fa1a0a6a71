"""Chooses and downloads a model's files from Hugging Face."""

import contextlib
import errno
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import errors as hub_errors

from reame.errors import UserError
from reame.models.gguf_file import SHARD

_PREFERRED_QUANTS = ("Q4_K_M", "Q4_0", "Q5_K_M", "Q8_0")
_CONVERTER_INPUTS = re.compile(
    r"(config|generation_config|tokenizer|tokenizer_config)\.json|chat_template\.jinja"
    r"|(modules|sentence_bert_config|1_Pooling/config)\.json"
    r"|model(-\d+-of-\d+)?\.safetensors"
)


def choose_files(repo: str, revision: str | None, quant: str | None) -> tuple[str, ...]:
    """The repo's GGUF in the wanted quantization, or else what the converter reads."""
    with _explained(repo):
        names = sorted(huggingface_hub.list_repo_files(repo, revision=revision))
    if ggufs := [name for name in names if name.endswith(".gguf") and "mmproj" not in name]:
        return pick_gguf(repo, ggufs, quant)
    inputs = tuple(filter(_CONVERTER_INPUTS.fullmatch, names))
    if not any(name.endswith(".safetensors") for name in inputs):
        raise UserError(f"{repo} holds neither a GGUF nor safetensors weights: choose another repo")
    return inputs


def pick_gguf(repo: str, names: Sequence[str], quant: str | None) -> tuple[str, ...]:
    """Every shard of one model among `names`."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        models.setdefault(SHARD.sub(".gguf", name), []).append(name)
    for wanted in (quant,) if quant else _PREFERRED_QUANTS:
        ending = re.compile(rf"(^|[-._/]){re.escape(wanted)}\.gguf$", re.IGNORECASE)
        if matching := [model for model in models if ending.search(model)]:
            return tuple(models[min(matching, key=len)])
    if len(models) == 1 and not quant:
        return tuple(sorted(names))
    raise UserError(f"choose a file of {repo} as {repo}:QUANT; it has {', '.join(models)}")


def download(repo: str, revision: str | None, names: Sequence[str], folder: Path) -> None:
    for name in names:
        with _explained(repo):
            huggingface_hub.hf_hub_download(repo, name, revision=revision, local_dir=folder)
        if name == "config.json":
            # Refuse an architecture now, and not after gigabytes of its weights.
            from reame.models.architecture import ENCODER_FAMILIES, read_architecture, read_family

            if read_family(folder) not in ENCODER_FAMILIES:
                read_architecture(folder)


@contextlib.contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except hub_errors.GatedRepoError:
        raise UserError(f"{repo} is gated: accept its terms there, then set HF_TOKEN") from None
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError):
        raise UserError(
            f"Hugging Face has no repo {repo}: check the name, or set HF_TOKEN if it is private"
        ) from None
    except (OSError, httpx2.HTTPError) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise UserError(f"the disk is full: free some space to download {repo}") from None
        cause = error.__cause__ or error
        response = getattr(cause, "response", None)
        reason = type(cause).__name__ if response is None else f"HTTP {response.status_code}"
        raise UserError(
            f"cannot download {repo} ({reason}): check the name and the network, "
            "or give the path of a .gguf file"
        ) from None
