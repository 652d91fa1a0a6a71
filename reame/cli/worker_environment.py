"""Settings of the C runtime that a worker needs, and that are read only when a process starts.

Each is left alone if the user has set it. Other runtimes than GNU's ignore them.
"""

import os
import sys

# On a virtual machine, faulting the KV pool in by 4 KB pages is most of a worker's start-up.
_TUNABLES, _HUGE_PAGES = "GLIBC_TUNABLES", "glibc.malloc.hugetlb"
# OpenMP's default, 300,000, is no faster on idle cores, and several times slower when another
# program wants one: a thread then spins through the time that its partner needs.
_SPINS_AT_A_BARRIER = 3000


def worker_environment() -> dict[str, str]:
    environment = dict(os.environ)
    if sys.platform == "linux":
        if _HUGE_PAGES not in (tunables := environment.get(_TUNABLES, "")):
            environment[_TUNABLES] = f"{tunables}:{_HUGE_PAGES}=1".lstrip(":")
        if "OMP_WAIT_POLICY" not in environment:
            environment.setdefault("GOMP_SPINCOUNT", str(_SPINS_AT_A_BARRIER))
    return environment


def restart_in_worker_environment() -> None:
    if (environment := worker_environment()) != os.environ:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
