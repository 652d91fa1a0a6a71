import json

import pytest

from tests.support.servers import Api


class TaskApi:
    """One task on a gateway."""

    def __init__(self, api: Api, name):
        self.api, self.path = api, f"/v1/tasks/{name}"

    def define(self, properties, **settings):
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return self.api.send(self.path, {"schema": schema, **settings}, method="PUT")

    def teach(self, rows, **fields):
        examples = [{"input": given, "output": output, **fields} for given, output in rows]
        return self.api.send(f"{self.path}/examples", {"examples": examples})

    def run(self, *inputs, headers=None):
        reply = self.api.send(f"{self.path}/run", {"inputs": inputs}, headers)
        assert reply.status == 200, reply.body
        return reply.json["results"]

    def get(self, part=""):
        reply = self.api.send(self.path + part)
        assert reply.status == 200, reply.body
        return json.loads(reply.body)


@pytest.fixture
def task_on(request):
    """Gives each test a task of its own, on any gateway."""
    return lambda api: TaskApi(api, request.node.originalname[-60:].lstrip("_"))
