"""Quantizes a GGUF with llama.cpp."""

import ctypes
import os
import queue
import re
import threading
from pathlib import Path

import llama_cpp
from tqdm import tqdm

from reame.errors import UserError
from reame.models.llama_log import first_error, listening, start_llama

_PROGRESS = re.compile(r"\[\s*(\d+)/\s*(\d+)\]")
_BUFFER_BYTES = 128 << 20


def quantize(source: Path, output: Path, quant: str | None) -> None:
    """Without `quant`, only joins the shards of `source`."""
    start_llama()
    params = llama_cpp.llama_model_quantize_default_params()
    params.allow_requantize = True
    params.only_copy = quant is None
    params.max_buf_size = _BUFFER_BYTES
    if quant:
        kind = "ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"
        params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_{kind}")

    statuses: queue.SimpleQueue[int] = queue.SimpleQueue()

    def work() -> None:
        paths = os.fsencode(source), os.fsencode(output)
        statuses.put(llama_cpp.llama_model_quantize(*paths, ctypes.pointer(params)))

    with tqdm(
        desc=f"Quantizing to {quant}" if quant else "Joining", unit="tensor", disable=None
    ) as bar:

        def show(line: str) -> None:
            if progress := _PROGRESS.match(line):
                bar.total = int(progress[2])
                bar.update(int(progress[1]) - bar.n)

        # On the main thread, the C call would hold back Ctrl-C until it returned.
        with listening(show):
            threading.Thread(target=work, daemon=True).start()
            status = statuses.get()
    if status != 0:
        raise UserError(
            f"cannot quantize the model ({first_error()}): check it, and the disk space"
        )
