"""Listening sockets, and the rule that nothing listens off loopback without a secret."""

import contextlib
import errno
import hashlib
import ipaddress
import os
import socket
import stat
from pathlib import Path
from urllib.parse import urlsplit

from reame.errors import UserError
from reame.system.files import private_directory

# macOS allows 104 bytes, Linux 108.
_LONGEST_SOCKET_PATH = 100


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def require_loopback(host: str, setting: str) -> None:
    """For a server that has no secret. `setting` is the one that would give it one."""
    if not is_loopback(host):
        raise UserError(f"listening on {host} opens this server to the network: set {setting}")


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        advice = {
            errno.EADDRINUSE: "the port is in use; stop what holds it or choose another --port",
            errno.EACCES: "ports below 1024 need privileges; choose another --port",
        }.get(error.errno or 0, "this machine has no such address; check --host")
        raise UserError(f"cannot listen on {authority(host, port)}: {advice}") from None


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def address_of(listener: socket.socket) -> str:
    return authority(*listener.getsockname()[:2])


def local_arca_socket(directory: Path) -> Path:
    """Where the ARCA that holds `directory` listens for this machine's own processes."""
    path = directory.resolve() / "arca.sock"
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        return path
    # TMPDIR is not used, because two runs must agree on the place whatever their environments.
    fallback = private_directory(Path(f"/tmp/reame-{os.getuid()}"))
    status = fallback.lstat()
    if status.st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
        raise UserError(f"{fallback} is not yours alone: remove it, or shorten REAME_HOME")
    return fallback / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}.sock"


def api_base(url: str, what: str) -> str:
    """An OpenAI server's base URL, from its bare address, its base or one of its routes."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if usable and not (parts.username or parts.query):
            path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
            return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"
    raise UserError(f"write {what} as a URL such as http://host:8080/v1, with no key in it")
