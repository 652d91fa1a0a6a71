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
from reame.models.gguf_names import model_files, pick_gguf

_CONVERTER_INPUTS = re.compile(
    r"(config|generation_config|tokenizer|tokenizer_config)\.json|chat_template\.jinja"
    r"|(modules|sentence_bert_config|1_Pooling/config)\.json"
    r"|model(-\d+-of-\d+)?\.safetensors"
)


def choose_files(repo: str, revision: str | None, quant: str | None) -> tuple[str, ...]:
    """The repo's GGUF in the wanted quantization, or else what the converter reads."""
    with _explained(repo):
        names = sorted(huggingface_hub.list_repo_files(repo, revision=revision))
    if model_files(names):
        return pick_gguf(repo, names, quant)
    inputs = tuple(filter(_CONVERTER_INPUTS.fullmatch, names))
    if not any(name.endswith(".safetensors") for name in inputs):
        raise UserError(f"{repo} has no model as a GGUF or as safetensors: choose another repo")
    return inputs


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
        then = "use the token of that account" if huggingface_hub.get_token() else "set HF_TOKEN"
        raise UserError(
            f"{repo} is gated: accept its terms at https://huggingface.co/{repo}, then {then}"
        ) from None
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
