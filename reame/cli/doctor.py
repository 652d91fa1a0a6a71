"""What this machine can do, in a form to paste into a bug report."""

import platform
import shutil

import psutil

from reame.config.settings import Config, home
from reame.models.catalog import CATALOG
from reame.system.files import private_directory
from reame.system.version import VERSION
from reame.text.terminal import format_table
from reame_workers import machine
from reame_workers.backends.diagnosis import describe_engines


def describe_machine(config: Config) -> str:
    threads = config.model.threads or machine.usable_cores()
    cpu, free_gb = machine.describe_cpu(), machine.available_bytes() / 1e9
    bandwidth_gb_s = machine.read_bytes_per_s(threads) / 1e9
    disk = shutil.disk_usage(private_directory(home()))
    rows = [
        ("Reame", VERSION),
        ("System", f"{platform.platform()}, Python {platform.python_version()}"),
        ("CPU", f"{cpu.name}; threads: {threads}"),
        ("Features", " ".join(cpu.features) or "none listed"),
        ("Memory", f"{free_gb:.1f} GB free of {psutil.virtual_memory().total / 1e9:.1f} GB"),
        ("Bandwidth", f"{bandwidth_gb_s:.1f} GB/s"),
        ("Disk", f"{disk.free / 1e9:.1f} GB free"),
        *describe_engines(config, threads),
    ]
    return f"{format_table(rows)}\n\n{_describe_models(free_gb)}"


def _describe_models(free_gb: float) -> str:
    models = [entry for entry in CATALOG.values() if entry.kind == "text"]
    fitting = [entry.name for entry in models if entry.memory_gb <= free_gb]
    too_large = [entry.name for entry in models if entry.memory_gb > free_gb]
    return f"Fits: {', '.join(fitting) or 'none'}\nToo large: {', '.join(too_large) or 'none'}"
