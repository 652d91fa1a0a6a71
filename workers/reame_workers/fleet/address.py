"""Where a worker listens, and the URL that it gives out."""

import socket
from urllib.parse import urlsplit

from reame.config.settings import Config
from reame.errors import UserError
from reame.fleet.arca_link import normal_url
from reame.system.network import authority, listen


def bind_worker(arca_url: str, config: Config) -> tuple[socket.socket, str]:
    """The worker's socket, and the URL at which gateways reach it."""
    advertised = config.worker.advertise
    if advertised and urlsplit(advertised).scheme not in ("http", "https"):
        raise UserError("write --advertise as a URL, such as http://10.0.0.2:7001")
    host = config.worker.host or _interface_toward(arca_url)
    listener = listen(host, config.worker.port)
    if advertised:
        return listener, advertised.rstrip("/")
    if host in ("0.0.0.0", "::"):
        host = _interface_toward(arca_url)
    return listener, f"http://{authority(host, listener.getsockname()[1])}"


def _interface_toward(arca_url: str) -> str:
    parts = urlsplit(normal_url(arca_url))
    if parts.scheme == "unix":
        return "127.0.0.1"
    try:
        found = socket.getaddrinfo(parts.hostname, parts.port or 6379, type=socket.SOCK_DGRAM)
        family, kind, _, _, address = min(found, key=lambda entry: entry[0])  # IPv4 first.
        with socket.socket(family, kind) as probe:
            probe.connect(address)  # Sends nothing: it only picks the route.
            return str(probe.getsockname()[0])
    except OSError as error:
        raise UserError(
            f"no route to ARCA at {parts.hostname} ({error.strerror}): check --arca, or give --host"
        ) from None
