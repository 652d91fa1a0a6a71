"""What a batch of the Batch API costs the live requests on the same worker."""

import itertools
import statistics
import time

import httpx2
import orjson

from bench.client import Client, chat
from bench.figures import Comparison, Figure
from bench.fleet import Boxes, start_arca
from bench.parts.fleet import await_workers
from bench.parts.setting import Setting

_ROWS = 500
_LIVE_REQUESTS = 5
# Between live requests, so that each finds the batch at work.
_PAUSE_S = 1.0


def live_requests(setting: Setting) -> Comparison:
    comparison, directory, numbers = Comparison("yielding"), setting.fresh("box"), itertools.count()

    def median_s(client: Client) -> float:
        seconds = []
        for number in itertools.islice(numbers, _LIVE_REQUESTS):
            time.sleep(_PAUSE_S)
            seconds.append(client.ask(chat(f"Describe house {number}.", max_tokens=16)).seconds)
        return statistics.median(seconds)

    with (
        start_arca(directory) as arca,
        Boxes(directory, f"127.0.0.1:{arca.port}", setting.model) as boxes,
    ):
        client = Client(boxes.start_gateway().port)
        # Drafts would make each round faster than the one before.
        boxes.workers("box", speculative_enabled=False)
        await_workers(client, 1)
        for _ in range(setting.rounds):
            comparison.add("idle", [Figure("a live answer", median_s(client), "s")])
            batch_id = _submit(client)
            comparison.add("during a batch", [Figure("a live answer", median_s(client), "s")])
            client.call(f"/v1/batches/{batch_id}/cancel", {})
            while client.call(f"/v1/batches/{batch_id}")["status"] != "cancelled":
                time.sleep(0.1)
    return comparison


def _submit(client: Client) -> str:
    url = "/v1/chat/completions"
    bodies = (chat(f"Tell story {row}.", temperature=1, max_tokens=64) for row in range(_ROWS))
    lines = ({"custom_id": str(row), "url": url, "body": body} for row, body in enumerate(bodies))
    upload = httpx2.post(
        f"http://127.0.0.1:{client.port}/v1/files",
        data={"purpose": "batch"},
        files={"file": b"\n".join(map(orjson.dumps, lines))},
        trust_env=False,
    )
    batch = client.call("/v1/batches", {"input_file_id": upload.json()["id"], "endpoint": url})
    return str(batch["id"])
