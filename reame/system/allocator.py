"""Settings of the C allocator, for a process that runs for months."""

import ctypes
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BLOCK_BYTES = 512 << 10
# So that the buffers of ordinary requests are not returned and fetched again each time.
_KEPT_FREE_BYTES = 2 << 20


def return_large_blocks() -> None:
    """Has every large block returned to the system when it is freed.

    glibc stops doing so after the first one. A fit's temporary arrays would then leave holes
    between lasting ones, in the heap of each thread, and the process would keep growing. Mapping
    each block anew makes a task about a tenth slower, so only servers ask for this.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)
