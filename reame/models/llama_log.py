"""Takes over llama.cpp's log, which otherwise floods standard error."""

import collections
import contextlib
import ctypes
from collections.abc import Callable, Iterator

import llama_cpp

_GGML_LOG_LEVEL_ERROR = 4

_errors: collections.deque[str] = collections.deque(maxlen=8)
_listeners: list[Callable[[str], None]] = []


def _on_log(level: int, text: bytes, _user_data: ctypes.c_void_p) -> None:
    line = text.decode(errors="replace").strip()
    if level == _GGML_LOG_LEVEL_ERROR:
        _errors.append(line)
    for listener in _listeners:
        listener(line)


# The C side holds only a pointer, so the callback must live as long as the module.
_callback = llama_cpp.llama_log_callback(_on_log)


def start_llama() -> None:
    """Initializes llama.cpp and clears the recorded errors, so that `first_error` is current."""
    llama_cpp.llama_log_set(_callback, ctypes.c_void_p(0))
    llama_cpp.llama_backend_init()
    _errors.clear()


def first_error() -> str:
    """The first error is the root cause. Later ones only say that its callers failed too."""
    if not _errors:
        return "llama.cpp gave no reason"
    return " ".join(_errors[0].split(": ", 1)[-1].split())


@contextlib.contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
