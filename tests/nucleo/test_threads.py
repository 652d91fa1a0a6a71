"""The thread pool and the forward passes under ThreadSanitizer."""

import platform
import shutil
import subprocess
from pathlib import Path

from tests.support.servers import need

HERE = Path(__file__).parent
CORE = HERE.parents[1] / "workers/reame_workers/backends/nucleo/core"
# races.c stands in for these.
LEFT_OUT = {"dispatch", *(path.stem for path in CORE.glob("kernels_*.c"))} - {"kernels_reference"}


def run_under_tsan(core, program):
    sources = [path for path in core.glob("*.c") if path.stem not in LEFT_OUT]
    build = [need("cc"), "-O1", "-g", "-fsanitize=thread", f"-I{core}", "-o", program]
    subprocess.run([*build, HERE / "races.c", *sources, "-lm", "-lpthread"], check=True)
    options = {"env": {"TSAN_OPTIONS": "halt_on_error=1"}, "capture_output": True, "text": True}
    # Older sanitizers cannot start under the address randomization of newer Linux kernels.
    fixed_addresses = [shutil.which("setarch"), platform.machine(), "-R"]
    usable = fixed_addresses[0] and not subprocess.run([*fixed_addresses, "true"]).returncode
    return subprocess.run([*(fixed_addresses if usable else []), program], **options)


def test_there_is_no_data_race(tmp_path):
    done = run_under_tsan(CORE, tmp_path / "races")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_seeded_race_is_caught(tmp_path):
    """Without this ordering, a job can seem to end before its results are visible."""
    source = shutil.copytree(CORE, tmp_path / "core") / "thread_pool.c"
    ordered = "atomic_fetch_sub(&pool->unfinished, done)"
    relaxed = "atomic_fetch_sub_explicit(&pool->unfinished, done, memory_order_relaxed)"
    assert ordered in source.read_text()
    source.write_text(source.read_text().replace(ordered, relaxed))
    assert "ThreadSanitizer: data race" in run_under_tsan(source.parent, tmp_path / "races").stderr
