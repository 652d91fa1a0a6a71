"""The C core on its own: under sanitizers, with AVX-512 emulated, and cross-compiled for ARM."""

import platform
import subprocess
from pathlib import Path

import pytest

from reame_workers.backends.nucleo.binding import kernel_families
from tests.support.servers import need

ROOT = Path(__file__).parents[2]
ON_X86 = platform.machine() == "x86_64"


def checked_families(folder, flags, *options, runner=()):
    """Builds check.c with warnings as errors, and runs it."""
    configure = ["-S", ROOT, "-B", folder, "-DNUCLEO_CHECK=ON", f"-DCMAKE_C_FLAGS=-Werror {flags}"]
    for command in (
        [need("cmake"), *configure, *options],
        [need("cmake"), "--build", folder, "--parallel", "2"],
        [*runner, folder / "check"],
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return set(done.stdout.split()[::2])


def test_under_asan_and_ubsan(tmp_path):
    flags = "-Og -g -fsanitize=address,undefined -fno-sanitize-recover=all"
    assert checked_families(tmp_path, flags) == set(kernel_families()) - {"reference"}


@pytest.mark.skipif(
    kernel_families()[0] != "avx2", reason="this CPU needs no emulation, or has no AVX2"
)
def test_the_avx512_kernels_on_a_cpu_without_it(tmp_path):
    assert "avx512" in checked_families(tmp_path, "-Og", "-DNUCLEO_EMULATE_AVX512=ON")


@pytest.mark.skipif(not ON_X86, reason="on ARM they run natively")
def test_the_arm_kernels_under_qemu(tmp_path):
    options = [
        f"-DCMAKE_C_COMPILER={need('aarch64-linux-gnu-gcc')}",
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
    ]
    # The CPU of the free-tier Ampere boxes.
    runner = [need("qemu-aarch64"), "-cpu", "neoverse-n1"]
    assert checked_families(tmp_path, "-O2 -static", *options, runner=runner) == {"neon"}
    older = subprocess.run(
        [runner[0], "-cpu", "cortex-a72", tmp_path / "check"], capture_output=True
    )
    assert (older.returncode, older.stdout) == (0, b""), "without dot products, plain C runs"
