"""The C core on its own: under sanitizers, with newer x86 emulated, and cross-compiled for ARM."""

import json
import platform
import re
import subprocess
from pathlib import Path

import pytest

from reame_workers.backends.nucleo.binding import kernel_families
from reame_workers.backends.nucleo.encoder import ENCODER_VERSION
from reame_workers.backends.nucleo.loading import DECODER_VERSION
from tests.support.servers import need

ROOT = Path(__file__).parents[2]
CORE = ROOT / "workers/reame_workers/backends/nucleo/core"
ON_X86 = platform.machine() == "x86_64"
VERSIONS = {"decoder": DECODER_VERSION, "hybrid": DECODER_VERSION, "encoder": ENCODER_VERSION}
GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())
X86_FAMILIES = {"avx2", "avxvnni", "avx512bw", "avx512"}
ARM_FAMILIES = {"neon", "i8mm"}
# From the bottom up. A file may include and call only its own module and those of lower layers.
LAYERS = [
    "nucleo half rope thread_pool",
    "tiles pages",
    "kernels",
    "vector vector_unpack vector_quantize vector_multiply vector_floats vector_attention",
    "vector_avx2 vector_avx512 vector_neon dot_pairs dot_vnni dot_lanes vector_kernels",
    " ".join(f"kernels_{family}" for family in X86_FAMILIES | ARM_FAMILIES | {"reference"}),
    "dispatch",
    "compute",
    "norm projection",
    "attention convolution experts",
    "decoder encoder",
]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def build(folder, flags, *options):
    """Builds check.c and golden.c, with warnings as errors."""
    configure = ["-S", ROOT, "-B", folder, "-DNUCLEO_CHECK=ON", f"-DCMAKE_C_FLAGS=-Werror {flags}"]
    run(need("cmake"), *configure, *options)
    run(need("cmake"), "--build", folder, "--parallel", "2")
    return folder


def checked_families(folder, *runner):
    return set(run(*runner, folder / "check").split()[::2])


def families_with_golden_bits(folder, *runner):
    lines = [line.split() for line in run(*runner, folder / "golden").splitlines()]
    for model, family, found in lines:
        version = f"{model}/{VERSIONS[model]}"
        assert found == GOLDEN.get(version, {}).get(family), (
            f"The {family} kernels give {found}, which is not what golden.json has for {version}. "
            "If the change is intended, increase the version and add its hashes. Never edit those "
            "of a released version: users have KV blocks and answers that it computed."
        )
    return {family for _, family, _ in lines}


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    flags = "-Og -g -fsanitize=address,undefined -fno-sanitize-recover=all"
    return build(tmp_path_factory.mktemp("build"), flags)


def test_under_asan_and_ubsan(sanitized):
    assert checked_families(sanitized) == set(kernel_families()) - {"reference"}


def test_no_bit_changes_without_a_new_version(sanitized):
    assert families_with_golden_bits(sanitized) == set(kernel_families())


def test_each_file_uses_only_the_layers_below_it(sanitized):
    level = {module: n for n, layer in enumerate(LAYERS) for module in layer.split()}
    assert {path.stem for path in CORE.iterdir()} == set(level)
    uses = {
        (path.stem, header)
        for path in CORE.iterdir()
        for header in re.findall(r'#include "(\w+)\.h"', path.read_text())
        if header in level
    }
    # A header can declare another file's functions, so the linker's view is checked too.
    objects = {p.name.split(".")[0]: p for p in sanitized.glob("**/nucleo_core.dir/**/*.o")}
    symbols = [
        (module, *line.split()[:2])
        for module, path in objects.items()
        for line in run(need("nm"), "-gP", path).splitlines()
    ]
    owners = {name: module for module, name, kind in symbols if kind in "TDRS"}
    calls = {(module, owners[name]) for module, name, _ in symbols if name in owners}
    assert ("attention", "norm") in calls
    assert {(a, b) for a, b in uses | calls if a != b and level[b] >= level[a]} == set()


@pytest.mark.skipif(
    "avx2" not in kernel_families() or set(kernel_families()) >= X86_FAMILIES,
    reason="this CPU needs no emulation, or has no AVX2",
)
def test_the_x86_kernels_that_this_cpu_lacks(tmp_path):
    build(tmp_path, "-Og", "-DNUCLEO_EMULATE_X86=ON")
    assert checked_families(tmp_path) & families_with_golden_bits(tmp_path) == X86_FAMILIES


@pytest.mark.skipif(not ON_X86, reason="on ARM they run natively")
def test_the_arm_kernels_under_qemu(tmp_path):
    options = [
        f"-DCMAKE_C_COMPILER={need('aarch64-linux-gnu-gcc')}",
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
    ]
    build(tmp_path, "-O2 -static", *options)
    qemu = need("qemu-aarch64")
    # `max` has every extension. `neoverse-n1` is the CPU of the free-tier Ampere boxes.
    assert checked_families(tmp_path, qemu, "-cpu", "max") == ARM_FAMILIES
    assert families_with_golden_bits(tmp_path, qemu, "-cpu", "neoverse-n1") == {"neon", "reference"}
    assert families_with_golden_bits(tmp_path, qemu, "-cpu", "max") == {*ARM_FAMILIES, "reference"}
    older = run(qemu, "-cpu", "cortex-a72", tmp_path / "check")
    assert older == "", "without dot products, plain C runs"
