"""Keeps the C heap from growing in a process that runs for months."""

import ctypes
import platform
import threading
import time

TRIM_INTERVAL_S = 2
# From glibc's malloc.h.
_M_ARENA_MAX = -8


def trim_heap_periodically() -> None:
    """To be called before any thread starts.

    A fit's temporary arrays leave holes between lasting ones, and glibc returns those to the system
    only on request. Mapping each large block anew would avoid them, but slows a task by a third.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # Trimming leaves the free end of any other thread's heap in place, which may be 64 MB.
    libc.mallopt(_M_ARENA_MAX, 1)

    def trim() -> None:
        while True:
            time.sleep(TRIM_INTERVAL_S)
            libc.malloc_trim(0)

    threading.Thread(target=trim, name="heap", daemon=True).start()
