"""What the scripts here share. Each prints, for every way to connect, what its client got."""

import json
import os
import sys

import pydantic

URL, KEY = os.environ["URL"], os.environ["KEY"]
QUESTION = "What is the weather in Rome?"

_elsewhere = []


class Place(pydantic.BaseModel):
    city: str


def weather(city: str) -> str:
    """Gives the weather in a city."""
    return f"20 °C in {city}"


def report(results):
    assert not _elsewhere, f"a client tried to reach {_elsewhere}"
    print(json.dumps(results))


def _allow_only_the_gateway(event, arguments):
    """A client's new release may add a look-up that the settings do not yet switch off."""
    if event in ("socket.connect", "socket.getaddrinfo"):
        host, port = (arguments[1] if event == "socket.connect" else arguments)[:2]
        address = f"http://{host.decode() if isinstance(host, bytes) else host}:{port}"
        if address != URL:
            _elsewhere.append(address)
            raise OSError(f"{address} is not the gateway")


sys.addaudithook(_allow_only_the_gateway)
