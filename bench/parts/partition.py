"""A fleet across network namespaces, one of which is cut off for a while. Needs Linux and root."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from bench.client import Client, chat
from bench.figures import Comparison, Figure
from bench.fleet import Boxes, start_arca
from bench.parts.fleet import ONE_THREAD, await_workers, through_faults
from bench.parts.setting import Setting

# These addresses exist only inside the namespaces made here.
_HUB_ADDRESS = "10.77.0.1"
_BOXES = {"a": "10.77.0.2", "b": "10.77.0.3"}


def _ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


def partition(setting: Setting) -> str:
    hub = f"reame-{os.getpid()}"
    with contextlib.ExitStack() as namespaces:
        for name in (hub, *(f"{hub}-{box}" for box in _BOXES)):
            _ip(f"netns add {name}")
            namespaces.callback(_ip, f"netns delete {name}")
            _ip(f"-n {name} link set lo up")
        _ip(f"-n {hub} link add lan up type bridge")
        _ip(f"-n {hub} address add {_HUB_ADDRESS}/24 dev lan")
        for box, address in _BOXES.items():
            _ip(f"-n {hub} link add to-{box} up master lan type veth peer eth0 netns {hub}-{box}")
            _ip(f"-n {hub}-{box} address add {address}/24 dev eth0")
            _ip(f"-n {hub}-{box} link set eth0 up")
        inside = [sys.executable, "-m", __name__, hub, str(setting.directory), str(setting.model)]
        return subprocess.check_output(["ip", "netns", "exec", hub, *inside], text=True)


def _run_inside(hub: str, directory: Path, model: Path) -> None:
    secret = {"arca_password": os.urandom(8).hex()}
    with (
        start_arca(directory, "--host", "0.0.0.0", **secret) as arca,
        Boxes(directory, f"{_HUB_ADDRESS}:{arca.port}", model, **secret, **ONE_THREAD) as boxes,
    ):
        client = Client(boxes.start_gateway().port)
        for box in _BOXES:
            boxes.workers(box, launcher=["ip", "netns", "exec", f"{hub}-{box}"])
        await_workers(client, 2)
        # Off the bridge, its packets vanish without an error, as in a real partition.
        figures = through_faults(client, 200, {40: lambda: _ip("link set to-a nomaster")})
        await_workers(client, 1)
        _ip("link set to-a master lan")
        healed = time.perf_counter()
        await_workers(client, 2)
        figures.append(Figure("back after the partition in", time.perf_counter() - healed, "s"))
        client.ask_all([chat(f"Count to {n}.", max_tokens=4) for n in range(8)], clients=4)
    comparison = Comparison("partition")
    comparison.add("reame", figures)
    print(comparison, end="")


if __name__ == "__main__":
    _run_inside(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
