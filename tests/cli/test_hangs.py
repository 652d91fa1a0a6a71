"""`reame run` replaces a worker that hangs, and leaves one that is slow."""

import contextlib

import psutil
import pytest

from bench.processes import wait_until
from reame.system.stalls import Stall
from tests.support.servers import is_gone, serving

# Python runs it at the start of each process. The parent checks quickly while a child is
# stopped. A worker that finds the file `block` never ends its step, and then checks quickly.
FAULTS = """
import contextlib, pathlib, sys, threading, time
import psutil
from reame.system import stalls

here = pathlib.Path(__file__).parent

def hurry_for_a_stopped_child():
    while True:
        with contextlib.suppress(psutil.Error):
            states = [child.status() for child in psutil.Process().children()]
            stalls.CHECK_INTERVAL_S = 0.01 if psutil.STATUS_STOPPED in states else 1.0
        time.sleep(0.05)

if "reame.cli.child" in sys.orig_argv:
    from reame_workers.engine.engine import Engine

    def run_or_block(engine, spans, run=Engine._run):
        if (here / "block").exists():
            (here / "block").unlink()
            stalls.CHECK_INTERVAL_S = 0.01
            threading.Event().wait()
        return run(engine, spans)

    Engine._run = run_or_block
else:
    threading.Thread(target=hurry_for_a_stopped_child, daemon=True).start()
"""


@pytest.fixture(scope="module")
def api(tiny, tmp_path_factory):
    faults = tmp_path_factory.mktemp("faults")
    (faults / "sitecustomize.py").write_text(FAULTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(faults))
        with serving(tiny, faults / "home", model_context_length=512) as api:
            patch.undo()
            api.faults = faults
            yield api


def workers_of(api):
    with contextlib.suppress(psutil.Error):
        children = psutil.Process(api.process.child.pid).children()
        return [each for each in children if "reame.cli.child" in each.cmdline()]
    return []


def test_a_blocked_step_ends_its_worker_and_the_next_one_answers(api):
    (api.faults / "block").touch()
    assert api.chat("Hello").status == 200
    log = api.process.log.read_text()
    assert "a step hangs" in log and "run_or_block" in log


def test_a_stopped_worker_is_replaced_and_so_is_one_that_stops_while_loading(api):
    for _ in range(2):
        wait_until(lambda: workers_of(api), "a worker")
        (worker,) = workers_of(api)
        worker.suspend()
        wait_until(lambda worker=worker: is_gone(worker), "the worker to be killed")
    wait_until(lambda: api.chat("Hello again").status == 200, "an answer")
    assert "the worker hangs" in api.process.log.read_text()


def checks_until_a_hang(cpu_s_per_check):
    stall = Stall(0, allowed_cpu_s=60)
    return next(n for n in range(1, 10_000) if stall.is_hang(n * cpu_s_per_check))


@pytest.mark.parametrize(
    ("cpu_s_per_check", "checks"),
    [(0, 15), (1, 60), (8, 60), (1 / 64, 3840)],
    ids=["blocked", "spinning", "on eight cores", "starved or swapping"],
)
def test_work_that_gets_less_of_the_cpu_gets_more_time(cpu_s_per_check, checks):
    assert checks_until_a_hang(cpu_s_per_check) == checks


def test_pauses_in_work_that_goes_on_do_not_add_up():
    stall = Stall(0, allowed_cpu_s=60)
    assert not any(stall.is_hang(check // 10 * 0.1) for check in range(1000))
