"""The servers that are compared, and the proof that each ran as its name says."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench import ollama
from bench.client import Client
from bench.processes import REAME, Process, free_port, is_listening
from reame.config.settings import home
from reame.models.library import obtain
from reame.system.files import private_directory

# The counters that show each mechanism at work.
EVIDENCE = {
    "exact cache": ("exact_hits",),
    "prefix cache": ("ram_hit_tokens", "disk_hit_tokens"),
    "disk": ("disk_hit_tokens",),
    "forced tokens": ("forced_tokens",),
    "drafts": ("proposed", "withheld"),
    "archive": ("corpus accepted",),
    "lookup": ("lookup accepted",),
    "draft model": ("model proposed", "model withheld"),
}


@dataclass(frozen=True)
class Arm:
    name: str
    # Reame's settings, and either server's flags.
    settings: Mapping[str, object] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    switched_on: tuple[str, ...] = ()
    switched_off: tuple[str, ...] = ()

    @property
    def is_reame(self) -> bool:
        return self.name.startswith("reame")


_NGRAM = (
    "--spec-type ngram-mod --spec-ngram-mod-n-match 3 "
    "--spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 7"
)
ARMS = {
    arm.name: arm
    for arm in [
        Arm("reame", switched_off=("draft model",)),
        Arm("reame-llama", {"model_engine": "llama"}, switched_off=("draft model",)),
        Arm(
            "reame-no-speculation",
            {"speculative_enabled": False},
            switched_off=("forced tokens", "drafts", "archive", "lookup", "draft model"),
        ),
        Arm(
            "reame-archive-only",
            {"speculative_lookup": False, "speculative_forms": False},
            switched_off=("lookup", "draft model"),
        ),
        Arm(
            "reame-draft-model",
            {"speculative_draft_model_path": "smollm2-135m"},
            switched_on=("draft model",),
        ),
        Arm("reame-no-prefix", {"cache_enabled": False}, switched_off=("prefix cache", "disk")),
        Arm("llama-server"),
        Arm("llama-server-tuned", flags=tuple(_NGRAM.split())),
        Arm("ollama"),
    ]
}


@dataclass(frozen=True)
class Setup:
    """What every arm has in common."""

    model: Path
    threads: int
    llama_server: Path | None
    ollama: Path | None = None


class Server:
    """One arm, running with empty caches in `directory`."""

    def __init__(self, arm: Arm, setup: Setup, directory: Path) -> None:
        self.arm, self.directory, self.port = arm, directory, free_port()
        self._earlier: Counter[str] = Counter()
        # The time of each request of its workload, in order.
        self.series: list[float] = []
        self._setup = setup
        # Downloads and nucleo's copies are not caches of work, so every run shares them.
        (directory / "models").symlink_to(private_directory(home() / "models"))
        settings = {"home": directory, "model_threads": setup.threads, **arm.settings}
        if draft := settings.get("speculative_draft_model_path"):
            settings["speculative_draft_model_path"] = obtain(str(draft)).path
        self.process = Process(self._command(), directory / "log", settings)

    def _command(self) -> list[object]:
        arm, setup = self.arm, self._setup
        if arm.is_reame:
            return [*REAME, "run", setup.model, "--serve", "--port", self.port, *arm.flags]
        if arm.name == "ollama":
            return ollama.command(setup.ollama, self.directory, self.port, "serve")
        flags = ["-m", setup.model, "-t", setup.threads, "--port", self.port, *arm.flags]
        return [setup.llama_server, *flags]

    def connect(self) -> None:
        # Only the workload that measures the exact cache may use it.
        self.client = Client(self.port, {"Cache-Control": "no-cache"})
        if self.arm.name == "ollama":
            self.process.wait_until(lambda: is_listening(self.port), "ollama")
            setup = self._setup
            ollama.load(setup.ollama, self.directory, self.client, setup.model, setup.threads)
        else:
            probe = self.client.ready if self.arm.is_reame else self._peer_is_ready
            self.process.wait_until(probe, self.arm.name)

    def restart(self) -> None:
        self._earlier = self.counters()
        self.process.stop()
        self.process.start()
        self.connect()

    def counters(self) -> Counter[str]:
        """Reame's figures, summed over restarts."""
        return self._earlier + read_counters(self.client) if self.arm.is_reame else Counter()

    def gauge(self, name: str) -> float:
        return float(self.client.call("/metrics")["workers"][0]["stats"]["gauges"][name])

    def confirm(self, relied_on: Collection[str]) -> None:
        """Fails a comparison in which an arm is not what it claims to be."""
        if not self.arm.is_reame:
            return
        counters = self.counters()
        needed = {*relied_on, *self.arm.switched_on}.difference(self.arm.switched_off)
        for mechanism, names in EVIDENCE.items():
            worked = any(counters[name] for name in names)
            if mechanism in self.arm.switched_off and worked:
                raise RuntimeError(f"{self.arm.name} used the {mechanism}, which should be off")
            if mechanism in needed and not worked:
                raise RuntimeError(f"{self.arm.name} never used the {mechanism}")

    def _peer_is_ready(self) -> bool:
        try:
            return self.client.call("/health")["status"] == "ok"  # type: ignore[no-any-return]
        except (OSError, RuntimeError):
            return False


def read_counters(client: Client) -> Counter[str]:
    """The gateway's counters, and the sum of its workers'."""
    report = client.call("/metrics")
    total: Counter[str] = Counter(report["gateway"])
    for worker in report["workers"]:
        stats = worker["stats"] or {"counters": {}, "drafts": {}}
        total.update(stats["counters"])
        for source, counters in stats["drafts"].items():
            total.update(counters)
            total.update({f"{source} {name}": count for name, count in counters.items()})
    return total
