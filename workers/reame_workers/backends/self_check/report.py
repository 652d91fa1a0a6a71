"""Runs the self-check in a process of its own, and remembers what it found."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import xxhash

from reame.config.settings import home
from reame.errors import UserError
from reame.system.files import locked, private_directory, replacing
from reame_workers.backends.llama.loading import ENGINE
from reame_workers.backends.nucleo.loading import DECODER_VERSION
from reame_workers.machine import describe_cpu

# A short request, by which the engines are compared.
PROMPT_TOKENS, ANSWER_TOKENS = 64, 16
# Kernel families round differently, which moves logits by about 1%. A wrong kernel moves them by
# as much as their own size.
_LARGEST_LOGIT_ERROR = 0.1


class Speed(msgspec.Struct, frozen=True):
    prefill_s: float
    decode_s: float

    @property
    def request_s(self) -> float:
        return self.prefill_s + self.decode_s


class Report(msgspec.Struct, frozen=True):
    # How far the logits are from those of the plain C kernels, relative to their size.
    logit_error: float
    nucleo: Speed
    llama: Speed

    @property
    def is_right(self) -> bool:
        return self.logit_error < _LARGEST_LOGIT_ERROR

    @property
    def speedup(self) -> float:
        return self.llama.request_s / self.nucleo.request_s


def self_check(kernels: str, threads: int, *, again: bool = False) -> Report:
    """Runs once for each CPU, number of threads and version of the engines, unless `again`."""
    folder = private_directory(home() / "models" / ".self-checks")
    conditions = (describe_cpu(), kernels, threads, DECODER_VERSION, ENGINE)
    path = folder / f"{xxhash.xxh3_64_hexdigest(repr(conditions).encode())}.json"
    # Workers that start together take turns, so that they do not time each other.
    with locked(folder / "lock"):
        if not again:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                return msgspec.json.decode(path.read_bytes(), type=Report)
        try:
            output = _measure(kernels, threads, folder)
            with replacing(path) as partial:
                partial.write_bytes(output)
        except OSError as error:
            raise UserError(f"the self-check cannot write in {folder}: {error.strerror}") from None
        return msgspec.json.decode(output, type=Report)


def _measure(kernels: str, threads: int, folder: Path) -> bytes:
    """An instruction that the CPU only claims to have then ends that process, and not this one."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        module = f"{__package__}.measure"
        command = [sys.executable, "-P", "-m", module, kernels, str(threads), scratch]
        done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode != 0:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(f"the self-check failed: {last_line or f'status {done.returncode}'}")
    return done.stdout
