"""The choice of engine, the self-check behind it, and the converted copies."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from reame.errors import UserError
from reame_workers.backends import choice
from reame_workers.backends.choice import choose_engine, load_model
from reame_workers.backends.nucleo.binding import kernel_families
from reame_workers.backends.protocol import Span
from reame_workers.backends.self_check import measure
from reame_workers.backends.self_check.report import Report, Speed
from reame_workers.machine import describe_cpu
from tests.support.quantized_models import nucleo, write_quantized
from tests.support.rig import configured
from tests.support.servers import reame
from tests.support.tiny_models import write_gguf_model

pytestmark = pytest.mark.skipif(kernel_families() == ["reference"], reason="no vector kernels")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    _, gguf, nuc = write_quantized(tmp_path_factory.mktemp("model"), "qwen2", "Q4_K_M")
    return SimpleNamespace(gguf=gguf, nuc=nuc)


@pytest.fixture
def unknown_cpu(monkeypatch):
    monkeypatch.setattr(choice, "_KNOWN_TO_BE_FASTER", ())


def load(path, **model):
    loaded = load_model(path, configured(model=model, memory={"kv_mb": 8}), 1)
    return loaded.backend.traits.engine.partition("/")[0], loaded.reason


def test_a_gguf_path_runs_on_nucleo_unless_it_cannot(files, tmp_path):
    assert load(files.gguf)[0] == load(files.nuc)[0] == "nucleo"
    assert load(files.gguf, engine="llama")[0] == "llama.cpp"
    engine, reason = load(files.gguf, kernels="reference")
    assert engine == "llama.cpp" and "no fast kernels" in reason
    engine, reason = load(write_gguf_model(tmp_path / "mamba.gguf", "mamba"))
    assert engine == "llama.cpp" and "mamba" in reason
    with pytest.raises(UserError, match=r"cannot read a \.nuc"):
        load(files.nuc, engine="llama")


def test_a_copy_is_made_once_and_again_if_it_is_damaged(files, home):
    load(files.gguf, engine="nucleo")
    (kept,) = home.glob("models/.nucleo/*.nuc")
    made = kept.stat().st_mtime_ns
    load(files.gguf, engine="nucleo")
    assert kept.stat().st_mtime_ns == made
    kept.unlink()
    kept.write_bytes(b"REAMENUC")
    assert load(files.gguf, engine="nucleo")[0] == "nucleo"


def test_with_no_room_for_a_copy_llama_runs_and_says_why(files, home, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5 << 20))
    engine, reason = load(files.gguf)
    assert engine == "llama.cpp" and reason.endswith("and 5 MB are free")
    assert not list(home.glob("models/.nucleo/*.nuc*"))
    with pytest.raises(UserError, match="5 MB are free: use --engine llama"):
        load(files.gguf, engine="nucleo")


@pytest.mark.parametrize(
    ("logit_error", "nucleo_s", "on_nucleo", "reason"),
    [(0.01, 0.5, True, "2.00 times"), (0.01, 2, False, "0.50 times"), (0.7, 0.5, False, "wrong")],
)
def test_the_self_check_decides_on_an_unknown_cpu(
    unknown_cpu, monkeypatch, logit_error, nucleo_s, on_nucleo, reason
):
    report = Report(logit_error, Speed(nucleo_s, nucleo_s), Speed(1, 1))
    monkeypatch.setattr(choice, "self_check", lambda *_: report)
    chosen = choose_engine(configured(), 1)
    assert chosen.on_nucleo == on_nucleo and reason in chosen.reason


def test_a_self_check_that_crashes_leaves_llama_and_is_tried_again(unknown_cpu, monkeypatch, home):
    illegal_instruction = subprocess.CompletedProcess([], -4, b"", b"")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: illegal_instruction)
    assert choose_engine(configured(), 1) == (False, "the self-check failed: status -4")
    assert not list(home.glob("models/.self-checks/*.json"))


def test_the_self_check_notices_wrong_logits(files):
    (backend, _), (stale, _) = nucleo(files.nuc), nucleo(files.nuc)
    stale.run([Span(0, range(100, 130), ())])
    assert not Report(measure.logit_error(backend, stale), Speed(1, 1), Speed(1, 1)).is_right


def test_doctor_runs_the_self_check_and_a_worker_then_uses_its_result(
    unknown_cpu, monkeypatch, home
):
    monkeypatch.setenv("REAME_MODEL_THREADS", "1")
    monkeypatch.setenv("REAME_MODEL_KERNELS", "auto")
    done = reame("doctor")
    assert done.returncode == 0, done.stderr
    assert f"{kernel_families()[0]} is right" in done.stdout
    assert "GB/s" in done.stdout and "Fits: smollm2-135m" in done.stdout
    assert str(home) not in done.stdout
    assert not list(home.rglob("*.gguf"))

    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("it ran again"))
    assert "times llama.cpp's speed" in choose_engine(configured(), 1).reason


def test_an_arm_cpu_is_named_by_its_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text(
        "processor\t: 0\nFeatures\t: fp asimd aes asimddp\nCPU implementer\t: 0x41\n"
        "CPU part\t: 0xd0c\n\n"
    )
    cpu = describe_cpu(tmp_path)
    assert cpu.name.endswith("0x41/0xd0c") and cpu.features == ("asimd", "asimddp")
