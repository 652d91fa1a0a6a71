"""Whether pulling and serving a model fit a 4 GB box. Linux only."""

import os
import sys

from bench import jobs
from bench.client import Client
from bench.figures import Comparison, Figure
from bench.fleet import Boxes, start_arca
from bench.parts.setting import Setting
from bench.processes import REAME, Process

# What such a box has left after its kernel and its services.
_FREE_BYTES = 3_500_000_000
# Runs the command line with the worker told that only so much is free. It still sizes itself.
_SMALL_BOX = (
    "import sys, reame_workers.backends.nucleo.loading as loading, reame.cli.main as cli;"
    f"loading.unclaimed_bytes = lambda: {_FREE_BYTES}; del sys.argv[1:4]; cli.main()"
)


def small_box(setting: Setting) -> Comparison:
    home, comparison = setting.fresh("home"), Comparison("memory")
    pull = Process([*REAME, "pull", setting.model_name], home / "log", {"home": home})
    _, status, usage = os.wait4(pull.child.pid, 0)
    if status:
        raise RuntimeError(pull.log.read_text())
    with start_arca(home) as arca, Boxes(home, f"127.0.0.1:{arca.port}") as boxes:
        gateway = boxes.start_gateway()
        launcher = [sys.executable, "-c", _SMALL_BOX]
        (worker,) = boxes.workers(
            "box",
            model=next(home.glob("models/*/*.gguf")),
            launcher=launcher,
            model_engine="nucleo",
        ).values()
        client = Client(gateway.port)
        client.ask_all([task.body for task in jobs.extract(setting.data, rows=4)], clients=4)
        gauges = client.call("/metrics")["workers"][0]["stats"]["gauges"]
        figures = [
            Figure("pull, peak resident", usage.ru_maxrss / 1000, "MB"),
            Figure("KV pool", gauges["kv_pool_tokens"], "tokens"),
            Figure("worker, anonymous", worker.anonymous_mb, "MB"),
            Figure("worker, with the mapped model", worker.resident_mb, "MB"),
            Figure(
                "gateway and ARCA as two processes, resident",
                gateway.resident_mb + arca.resident_mb,
                "MB",
            ),
        ]
    comparison.add("reame", figures)
    return comparison
