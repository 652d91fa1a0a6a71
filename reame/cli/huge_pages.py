"""Has glibc back a worker's large allocations with transparent huge pages.

On a virtual machine, faulting the KV pool in by 4 KB pages is most of a worker's start-up. glibc
reads the switch only when a process starts; other C libraries ignore it.
"""

import os
import sys

_VARIABLE, _SWITCH = "GLIBC_TUNABLES", "glibc.malloc.hugetlb"


def huge_page_environment() -> dict[str, str]:
    """The present environment with the switch on, unless the user has set it either way."""
    tunables = os.environ.get(_VARIABLE, "")
    if sys.platform != "linux" or _SWITCH in tunables:
        return dict(os.environ)
    return {**os.environ, _VARIABLE: f"{tunables}:{_SWITCH}=1".lstrip(":")}


def restart_with_huge_pages() -> None:
    if (environment := huge_page_environment()) != os.environ:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
