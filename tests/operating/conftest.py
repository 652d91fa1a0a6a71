import json

import pytest

from bench.processes import wait_until
from tests.support.fleets import Fleet
from tests.support.servers import Api

KEYS = {"shop": "shop-secret-1", "crm": "crm:secret=2"}


class Deployment:
    """ARCA, a gateway with three keys, and a worker on a tiny model."""

    def __init__(self, fleet):
        self.fleet, self.arca = fleet, fleet.store.url
        named = ", ".join(f"{name}:{key}" for name, key in KEYS.items())
        self.gateway = fleet.start_gateway(server_api_key="old-secret", server_api_keys=named)
        (self.worker_id,) = fleet.workers("box")
        self.api, self.shop, self.crm = (
            Api(self.gateway.port, key) for key in ("old-secret", *KEYS.values())
        )
        wait_until(self.api.workers, "the worker")

    def logged(self, reply):
        """The log's line for a request."""

        def lines():
            whole = self.gateway.log.read_text().split("\n")[:-1]
            events = [json.loads(line) for line in whole if line.startswith("{")]
            return [e for e in events if e.get("request_id") == reply.headers["X-Request-Id"]]

        wait_until(lines, "the request's line")
        return lines()[-1]


@pytest.fixture(scope="session")
def deployment(tmp_path_factory, tiny):
    with Fleet("arca", tmp_path_factory.mktemp("operating"), tiny) as fleet:
        yield Deployment(fleet)
