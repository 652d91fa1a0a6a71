"""Settings of the C libraries that a worker needs, and that are read only as each is loaded.

Each is left alone if the user has set it. Only GNU's runtimes read them.
"""

import os
import sys

from reame.config.settings import ModelConfig

# On a virtual machine, faulting llama.cpp's KV pool in by 4 KB pages is most of its start-up.
_TUNABLES, _HUGE_PAGES = "GLIBC_TUNABLES", "glibc.malloc.hugetlb"
# OpenMP's default of 300,000 is no faster on idle cores. It is several times slower when another
# program uses a core, because a waiting thread then takes CPU time from the one it waits for.
_SPINS_AT_A_BARRIER = 3000


def worker_environment(model: ModelConfig) -> dict[str, str]:
    environment = dict(os.environ)
    # NumPy's BLAS would start a thread for each core, and they spin. A worker has no use for them.
    environment.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "linux":
        on_nucleo = model.engine == "nucleo" or (model.path or "").lower().endswith(".nuc")
        if not on_nucleo and _HUGE_PAGES not in (tunables := environment.get(_TUNABLES, "")):
            environment[_TUNABLES] = f"{tunables}:{_HUGE_PAGES}=1".lstrip(":")
        if "OMP_WAIT_POLICY" not in environment:
            environment.setdefault("GOMP_SPINCOUNT", str(_SPINS_AT_A_BARRIER))
    return environment


def enter_worker_environment(model: ModelConfig) -> None:
    """To be called before NumPy or llama.cpp is imported. Only glibc needs a new process."""
    environment = worker_environment(model)
    if environment.get(_TUNABLES) != os.environ.get(_TUNABLES):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
    os.environ.update(environment)
