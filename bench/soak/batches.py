"""The scenario of the Batch API: upload a file, wait for its batch, and read the results."""

import asyncio
import time

import aiohttp
import orjson

from bench.client import Json
from bench.soak.caller import Call, RefusedError
from bench.soak.dialects import CHAT
from bench.soak.faults import ARCA_FAULTS, Fault
from bench.soak.ledger import Entry
from bench.soak.tally import Breach, BreachError
from bench.soak.user import User

_LINES = 16
# A batch gives way to live requests, so it may have to wait for the pause after a round.
_PATIENCE_S, _POLL_INTERVAL_S = 900, 0.5
_DOWNLOAD_EXCUSES = (*ARCA_FAULTS, Fault.GATEWAY_KILLED)


async def batch(user: User) -> None:
    caller = user.caller
    questions = [user.questions.draw(user.chance) for _ in range(_LINES)]
    lines = [
        {"custom_id": str(number), "method": "POST", "url": CHAT.path, "body": CHAT.body(question)}
        for number, question in enumerate(questions)
    ]
    upload = b"\n".join(map(orjson.dumps, lines))
    file = await caller.send(Call("POST", "/v1/files", upload))
    await user.ledger.keep(caller, Entry(_download(file["id"]), upload))
    order = {"input_file_id": file["id"], "endpoint": CHAT.path, "completion_window": "24h"}
    path = f"/v1/batches/{(await caller.send(Call('POST', '/v1/batches', order)))['id']}"
    ended = await _await_end(user, path)
    if ended["request_counts"] != {"total": _LINES, "completed": _LINES, "failed": 0}:
        raise BreachError(Breach.LOST, f"{path} is {ended['status']}: {ended['request_counts']}")
    await user.ledger.keep(caller, Entry(Call("GET", path), ended))
    output = await caller.send(download := _download(ended["output_file_id"]))
    user.ledger.entries.append(Entry(download, output))
    results = list(map(orjson.loads, output.splitlines()))
    if [each["custom_id"] for each in results] != [each["custom_id"] for each in lines]:
        raise BreachError(Breach.LOST, f"the output of {path} does not have each line once")
    for question, result in zip(questions, results, strict=True):
        await user.reference.check_answer(question, CHAT.text_of_reply(result["response"]["body"]))
        caller.tally.compared["answers in batches"] += 1


async def _await_end(user: User, path: str) -> Json:
    give_up_at = time.monotonic() + _PATIENCE_S
    while True:
        state: Json = await user.caller.send(Call("GET", path, counts=False))
        if state["status"] != "in_progress" or time.monotonic() > give_up_at:
            return state
        await asyncio.sleep(_POLL_INTERVAL_S)


def _download(file_id: str) -> Call:
    return Call("GET", f"/v1/files/{file_id}/content", None, _DOWNLOAD_EXCUSES, _read_file)


async def _read_file(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.read()
    except aiohttp.ClientPayloadError as error:
        # Once the status is sent, a gateway can only refuse by cutting the file short.
        raise RefusedError(error) from None
