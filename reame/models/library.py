"""Turns a model's name into a file on this machine, fetching and converting it when needed."""

import contextlib
import difflib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reame.config.settings import home
from reame.errors import UserError
from reame.models import other_programs
from reame.models.catalog import CATALOG, QUANTS, Entry
from reame.models.gguf_file import SHARD, check_gguf
from reame.models.nuc.file import is_nuc
from reame.system.files import PARTIAL_SUFFIX, locked, private_directory

SUFFIXES = (".gguf", ".nuc")

_REPO = re.compile(
    r"(?:(?:https://)?(?:hf|huggingface)\.co/)?"
    r"(?P<repo>\w[\w.-]{0,95}/\w[\w.-]{0,95})(?::(?:latest|(?P<quant>\w[\w.-]{0,95})))?"
)


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: Path


@dataclass(frozen=True)
class Remote:
    """A model on Hugging Face."""

    name: str
    repo: str
    quant: str | None
    entry: Entry | None = None

    @property
    def directory(self) -> Path:
        """Where it is installed. The directory appears only when its model is whole."""
        suffix = f"--{self.quant}" if self.quant and not self.entry else ""
        return home() / "models" / (self.name.replace("/", "--") + suffix)

    @property
    def staging(self) -> Path:
        """Where it is downloaded and converted."""
        return self.directory.parent / ".partial" / self.directory.name

    @property
    def staging_lock(self) -> Path:
        return self.staging.with_name(f"{self.staging.name}.lock")


def as_remote(reference: str) -> Remote | None:
    """A catalog name, or what has the form of a repo's."""
    if entry := CATALOG.get(reference.lower()):
        return Remote(entry.name, entry.repo, entry.quant, entry)
    match = _REPO.fullmatch(reference)
    if match and not reference.lower().endswith(SUFFIXES):
        return Remote(match["repo"], match["repo"], match["quant"] and match["quant"].upper())
    return None


def identify(reference: str) -> Path | Remote:
    """Tells a catalog name, a path, a repo and a name of Ollama's apart."""
    remote = as_remote(reference)
    if remote and remote.entry:
        return remote
    # Unlike pathlib's, these take an unknown user or an overlong name without raising.
    path = Path(os.path.expanduser(reference))  # noqa: PTH111
    if os.path.exists(path):  # noqa: PTH110
        return path.absolute()
    if remote and local_file(remote):
        return remote
    if ollama := other_programs.ollama_model(reference):
        return ollama.path
    if remote:
        return remote
    if "/" in reference or path.suffix.lower() in SUFFIXES:
        raise UserError(f"there is no model file at {path}: check the path, or see `reame list`")
    names = [*CATALOG, *(each.name for each in other_programs.downloads())]
    close = difflib.get_close_matches(reference.lower(), names, n=1)
    guess = f"did you mean {close[0]}? " if close else ""
    raise UserError(f"unknown model {reference!r}: {guess}`reame list` shows the catalog")


def name_of(reference: str) -> str:
    """What a worker calls the model, unless `server.model_id` says otherwise."""
    source = identify(reference)
    if isinstance(source, Remote):
        return source.name
    if (ollama := other_programs.ollama_model(reference)) and ollama.path == source:
        return ollama.name
    return SHARD.sub(".gguf", source.name).removesuffix(".gguf").removesuffix(".nuc")


def installed_file(remote: Remote) -> Path | None:
    with contextlib.suppress(OSError):  # The name may be too long for a folder's.
        return min(remote.directory.glob("*.gguf"), default=None)
    return None


def local_file(remote: Remote) -> Path | None:
    """Reame's own copy, or else another program's."""
    return installed_file(remote) or other_programs.copy_of(remote.repo, remote.quant)


def obtain(reference: str) -> LocalModel:
    """Returns the model as a file on this machine."""
    source = identify(reference)
    if isinstance(source, Remote):
        model = LocalModel(source.name, local_file(source) or _install(source))
    elif source.is_dir():
        raise UserError(
            f"{source} is a folder: name a .gguf file, or make one with "
            f"`reame convert {reference} -o model.gguf`"
        )
    else:
        model = LocalModel(name_of(reference), source)
    if not is_nuc(model.path):
        check_gguf(model.path)
    return model


def convert(reference: str, output: Path, quant: str | None) -> None:
    """Writes the model to `output` as one file, from the most precise weights available."""
    source = identify(reference)
    if isinstance(source, Path) and is_nuc(source):
        raise UserError("a .nuc file is not converted further: name the model that it came from")
    if isinstance(source, Path) and output.exists() and output.samefile(source):
        raise UserError(f"{output} is the model itself: name another output")
    (_convert_to_nuc if is_nuc(output) else _convert_to_gguf)(source, output, quant)


def _convert_to_nuc(source: Path | Remote, output: Path, quant: str | None) -> None:
    from reame.models.nuc.conversion import write_nuc
    from reame.models.nuc.source import GgufSource

    if isinstance(source, Remote) and quant in (None, source.quant):
        write_nuc(GgufSource(local_file(source) or _install(source)), output)
    elif isinstance(source, Path) and source.is_file() and quant is None:
        write_nuc(GgufSource(source), output)
    else:
        quantized = output.with_name(f".{output.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
        try:
            _convert_to_gguf(source, quantized, quant)
            write_nuc(GgufSource(quantized), output)
        finally:
            quantized.unlink(missing_ok=True)


def _convert_to_gguf(source: Path | Remote, output: Path, quant: str | None) -> None:
    from reame.models.conversion import write_gguf

    if isinstance(source, Path):
        write_gguf(source, output, quant or _default_quant(source))
        return
    installed = local_file(source)
    if installed and quant in (None, source.quant):
        write_gguf(installed, output, None)
        return
    with _staging(source) as staging:
        weights = _download(source, staging)
        default = (source.quant or _default_quant(weights)) if weights.is_dir() else None
        write_gguf(weights, output, quant or default, source.entry)


def _default_quant(weights: Path) -> str | None:
    """A GGUF stays as it is. An embedding must match its original closely."""
    from reame.models.architecture import ENCODER_FAMILIES, read_family
    from reame.models.pooling import has_pooling

    if not weights.is_dir():
        return None
    if read_family(weights) in ENCODER_FAMILIES:
        return "F16"
    return "Q8_0" if has_pooling(weights) else "Q4_0"


def _install(remote: Remote) -> Path:
    from reame.models.conversion import write_gguf

    with _staging(remote) as staging:
        if installed := installed_file(remote):
            return installed  # Another process installed it while this one waited for the lock.
        weights = _download(remote, staging)
        whole = private_directory(staging / "whole")
        if weights.is_dir():
            quant = remote.quant or _default_quant(weights)
            if quant not in QUANTS:
                raise UserError(f"cannot quantize to {quant}: choose from {', '.join(QUANTS)}")
            name = f"{remote.name.rpartition('/')[2]}-{quant}.gguf"
            write_gguf(weights, whole / name, quant, remote.entry)
        else:
            name = weights.name
            for shard in check_gguf(weights):
                shard.rename(whole / shard.name)
        shutil.rmtree(remote.directory, ignore_errors=True)
        whole.rename(remote.directory)
    return remote.directory / name


def _download(remote: Remote, staging: Path) -> Path:
    from reame.models import hub

    revision = remote.entry.revision if remote.entry else None
    files = remote.entry.files if remote.entry else ()
    files = files or hub.choose_files(remote.repo, revision, remote.quant)
    folder = staging / "download"
    hub.download(remote.repo, revision, files, folder)
    return folder / files[0] if files[0].endswith(".gguf") else folder


@contextlib.contextmanager
def _staging(remote: Remote) -> Iterator[Path]:
    """A locked work folder. After a failure, its finished downloads are kept for the next try."""
    staging = remote.staging
    private_directory(staging.parent)
    with locked(remote.staging_lock):
        shutil.rmtree(staging / "whole", ignore_errors=True)
        for abandoned in list(staging.rglob("*.incomplete")):
            abandoned.unlink()
        yield private_directory(staging)
        shutil.rmtree(staging)
