"""What the gateway adds to a request, measured on simulated workers that answer at once."""

import asyncio
import itertools
import statistics
import sys
import time

import msgspec
import uvloop
from aiohttp import web
from redis.asyncio import Redis

from bench.client import Client, Json, chat
from bench.figures import Comparison, Figure
from bench.fleet import Boxes, start_arca, start_server
from bench.parts.fleet import await_workers
from bench.parts.setting import Setting
from bench.processes import free_port
from reame.fleet.keys import WORKERS
from reame.protocol.events import Accepted, Event, Finished, Text
from reame.protocol.heartbeats import (
    HEARTBEAT_INTERVAL_S,
    HEARTBEAT_TTL_S,
    Heartbeat,
    ModelCard,
    Pace,
)
from reame.protocol.wire import encode_event
from reame.system.http import serving
from reame.system.network import listen

_REQUESTS = 1000


def overhead(setting: Setting) -> Comparison:
    """Every request is new, so it misses the exact cache, is routed by its hints, and is stored."""
    comparison, system, numbers = (
        Comparison("gateway"),
        setting.data.articles()[0].text,
        itertools.count(),
    )

    def median_ms(client: Client, path: str) -> float:
        def once(body: Json) -> float:
            started = time.perf_counter()
            client.send(path, body).read()
            return time.perf_counter() - started

        return 1000 * statistics.median(
            once(chat(f"Row {next(numbers)}", system)) for _ in range(_REQUESTS)
        )

    for count in (1, 2, 100) * setting.rounds:
        directory, port = setting.fresh("gateway"), free_port()
        with (
            start_arca(directory) as arca,
            start_server(
                [sys.executable, "-m", __name__, arca.port, port, count], directory / "log", port
            ),
            Boxes(directory, f"127.0.0.1:{arca.port}") as boxes,
        ):
            client = Client(boxes.start_gateway().port)
            await_workers(client, count)
            added_ms = median_ms(client, "/v1/chat/completions") - median_ms(Client(port), "/jobs")
        comparison.add(f"{count} worker(s)", [Figure("added at the median", added_ms, "ms")])
    return comparison


async def _simulate(arca_port: int, port: int, count: int) -> None:
    events: list[Event] = [Accepted(), Text("Done."), Finished(("stop",), 900, 890, 3)]
    answer = b"".join(map(encode_event, events))

    async def generate(request: web.Request) -> web.Response:
        await request.read()
        return web.Response(body=answer)

    app, card = web.Application(), ModelCard("simulated", "-", "-", 8192, "-", "-")
    app.router.add_post("/jobs", generate)
    async with (
        serving(app, listen("127.0.0.1", port)),
        Redis(host="127.0.0.1", port=arca_port) as arca,
    ):
        for number in itertools.cycle(range(count)):
            beat = Heartbeat(
                f"w-{number}", f"http://127.0.0.1:{port}", "-", card, Pace(0.02, 0.05), 0
            )
            await arca.set(
                WORKERS.member_key(beat.id), msgspec.json.encode(beat), ex=HEARTBEAT_TTL_S
            )
            await arca.sadd(WORKERS.key, beat.id)
            await asyncio.sleep(HEARTBEAT_INTERVAL_S / count)


if __name__ == "__main__":
    uvloop.run(_simulate(*map(int, sys.argv[1:])))
