"""What the long-lived processes hold while the fleet rests. Linux only."""

from typing import NamedTuple

import psutil

from bench.client import Client
from bench.processes import Process
from bench.soak.fleets import Fleet


class Footprint(NamedTuple):
    anonymous_mb: float
    files: int
    connections: int

    def __str__(self) -> str:
        return f"{self.anonymous_mb:.1f} MB, {self.files} files, {self.connections} connections"


# Pools keep as many connections as were once needed together, which is at most one for each user.
MOST_GROWTH = Footprint(anonymous_mb=10, files=4, connections=32)
# A gateway keeps 64 open, at about 1 MB each, and its allocator settles after as many again.
_WARMING_CONCIERGES = 128


def warm_up(fleet: Fleet) -> None:
    """Fills the gateway's largest cache, which a short soak would otherwise see as growth."""
    client = Client(fleet.gateways[0].port)
    for number in range(_WARMING_CONCIERGES):
        client.call(f"/v1/concierge/warm-{number}", {"facts": ["Tea: 2 €"]}, "PUT")


def footprints(fleet: Fleet) -> dict[str, Footprint]:
    lasting = {"gateway": fleet.gateways[0], "worker": fleet.workers[0], "ARCA": fleet.arca}
    return {name: _measure(process) for name, process in lasting.items()}


def is_flat(before: Footprint, after: Footprint) -> bool:
    return all(new - old <= most for old, new, most in zip(before, after, MOST_GROWTH, strict=True))


def _measure(process: Process) -> Footprint:
    """The least of a few looks, since a file may be open for a moment."""
    watched, looks = psutil.Process(process.child.pid), []
    for _ in range(3):
        connections = sum(bool(each.raddr) for each in watched.net_connections())
        looks.append((watched.num_fds() - connections, connections))
    return Footprint(process.anonymous_mb, *min(looks))
