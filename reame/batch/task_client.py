"""A gateway's task routes, with its refusals in the terms of the user's files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from reame.batch.client import Client
from reame.batch.rows import Json
from reame.batching.patience import NO_MODEL
from reame.batching.result import Result
from reame.errors import UserError

# What a PUT takes, of all that a GET gives.
_DEFINITION_KEYS = ("schema", "instructions", "precision", "model", "thinking")
# Half of the gateway's limit on a body.
_MAX_BODY_BYTES = 8 << 20
_NAMES_AN_EXAMPLE = re.compile(r"examples\[(\d+)\]")


class StoredTask(NamedTuple):
    definition: Json
    examples: list[Json]

    @property
    def inputs(self) -> list[object]:
        return [example["input"] for example in self.examples]


class TaskClient:
    def __init__(self, client: Client, name: str) -> None:
        self.name = name
        self._client = client
        self._path = f"/tasks/{quote(name, safe='')}"

    async def find(self) -> StoredTask | None:
        if (result := await self._send("GET")).status == 404:
            return None
        found = self._body(result)
        definition = {key: found[key] for key in _DEFINITION_KEYS if found.get(key) is not None}
        return StoredTask(definition, self._body(await self._send("GET", "/examples"))["data"])

    async def get(self) -> Json:
        if (result := await self._send("GET")).status == 404:
            raise no_such_task(self.name)
        return self._body(result)

    async def define(self, definition: Json) -> None:
        self._body(await self._send("PUT", "", definition))

    async def delete(self) -> bool:
        result = await self._send("DELETE")
        return result.status != 404 and bool(self._body(result).get("deleted"))

    async def add_examples(self, examples: Sequence[Json], places: Sequence[str]) -> list[str]:
        """Returns the contradictions, but for those with an example whose place is empty."""
        contradictions, start = [], 0
        for part in in_bodies(examples):
            result = await self._send("POST", "/examples", {"examples": part})
            if named := _NAMES_AN_EXAMPLE.match(str(result.error.get("param"))):
                place = places[start + int(named[1])] or "an earlier run's example"
                reason = str(result.fault).removeprefix(f"In `{named[0]}`, ")
                raise UserError(f"{place} cannot be an example: {reason}")
            for found in self._body(result).get("contradictions", []):
                first, second = (places[start + index] for index in found["indexes"])
                if first and second:
                    was, now = found["values"]
                    contradictions.append(
                        f"{first} has {was!r} for {found['field']}, but {second} has {now!r} "
                        "for the same input. The later one counts."
                    )
            start += len(part)
        return contradictions

    async def run(self, inputs: Sequence[object]) -> list[Result]:
        """A result for each input. Raises UserError if every row would fail alike."""
        whole = await self._send("POST", "/run", {"inputs": inputs})
        if whole.status == 400 and len(inputs) == 1:
            return [whole]
        if whole.status == 400:  # One input is at fault, and must not take the others with it.
            half = len(inputs) // 2
            return await self.run(inputs[:half]) + await self.run(inputs[half:])
        rows = self._body(whole)["results"]
        results = [Result(400 if "error" in row else 200, row) for row in rows]
        for result in results:
            _check_model(result)
        return results

    async def _send(self, method: str, route: str = "", body: Json | None = None) -> Result:
        return (await self._client.request(method, self._path + route, body)).result

    def _body(self, result: Result) -> Json:
        _check_model(result)
        if result.fault:
            raise UserError(result.fault)
        return result.body


def no_such_task(name: str) -> UserError:
    return UserError(f"there is no task {name!r}: `reame task list` shows them")


async def list_tasks(client: Client) -> list[Json]:
    result, _ = await client.request("GET", "/tasks")
    if result.fault:
        raise UserError(f"{client.server.base_url} does not list its tasks: {result.fault}")
    return list(result.body["data"])


def in_bodies(items: Iterable[Json]) -> Iterator[list[Json]]:
    """In as few parts as fit a request each."""
    part: list[Json] = []
    size_bytes = 0
    for item in items:
        item_bytes = len(msgspec.json.encode(item))
        if part and size_bytes + item_bytes > _MAX_BODY_BYTES:
            yield part
            part, size_bytes = [], 0
        part.append(item)
        size_bytes += item_bytes
    if part:
        yield part


def _check_model(result: Result) -> None:
    if result.error.get("code") == NO_MODEL:
        raise UserError(
            "a field cannot be decided from the examples, so a language model must write it: "
            "add --model, such as --model smollm2-1.7b, or give examples whose values repeat"
        )
