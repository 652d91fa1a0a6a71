"""A reader's terminal: bash in a folder of its own, with a home, ports and a PATH of its own."""

import contextlib
import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import sys
import venv
from typing import NamedTuple

from bench.processes import REAME, is_listening, wait_until
from tests.support.servers import need

GATEWAY_PORT, ARCA_PORT = 8080, 6420

# All that a command may call. The flags turn an error's reply into an exit status.
_OWN_PROGRAMS = {"reame": REAME, "python": [sys.executable], "python3": [sys.executable]}
_OTHER_PROGRAMS = {
    "curl": ["--fail", "--silent", "--show-error"],
    "redis-cli": ["-e"],
    **dict.fromkeys(["jq", "openssl", "cat", "date", "grep", "head", "ls", "mkdir", "tail"], ()),
}
# A reply to a chat or to a question, and then Ctrl-D.
_TYPED = b"yes\n\x04"
_TIMEOUT_S = 120

_PORT = re.compile(r"(localhost:|127\.0\.0\.1:|--port |-p |_PORT=|http\.server )(\d+)")
_HOST = re.compile(
    r"(?:://(?:[^\s/]*@)?|--(?:arca|server|host)[ =](?!\S*://)| -h |\b(?=\d+(?:\.\d+){3}\b))"
    r"([\w.-]+)"
)
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s=<>'"])/(?!dev/null|v1/)\w[^\s'"]*""")


class _Role(NamedTuple):
    """A kind of command that goes on until it is stopped."""

    pattern: str
    port: int | None
    # What it prints once it is ready. Without that, it is ready once it listens.
    announcement: str | None


_ROLES = [
    _Role(r"reame run .*--(serve|concierge)\b", GATEWAY_PORT, "Serving on"),
    _Role(r"reame gateway\b", GATEWAY_PORT, "gateway ready"),
    _Role(r"reame worker\b", None, "worker ready"),
    _Role(r"reame arca\b", ARCA_PORT, "ARCA ready"),
    _Role(r"-m http\.server\b", 8000, None),
]


class CommandError(Exception):
    pass


def _role(text):
    return next((role for role in _ROLES if re.search(role.pattern, text, re.DOTALL)), None)


def port_served_by(text):
    """The port, as the manual numbers it, on which this command listens."""
    if not (role := _role(text)):
        return None
    chosen = re.search(r"(?:--port|http\.server) (\d+)", text)
    return int(chosen[1]) if chosen else role.port


def reach_outside(text):
    """The host or the path by which a command would leave the test's own ports and folder."""
    hosts = [host for host in _HOST.findall(text) if host not in ("localhost", "127.0.0.1")]
    if re.search(r"\bcurl\b", text) and not _PORT.search(text):
        hosts.append("an address that is not localhost:PORT")
    return next(iter(hosts + _ABSOLUTE_PATH.findall(text)), None)


class Shell(contextlib.ExitStack):
    """Variables and the working folder last from one command to the next, as do servers."""

    def __init__(self, folder, variables=None):
        super().__init__()
        self._private = folder / ".shell"
        self._private.mkdir()
        self._programs = folder / ".venv/bin"
        self._servers = {}
        self._count = 0
        self.ports = {}
        venv.create(folder / ".venv", symlinks=True)
        for name, command in _OWN_PROGRAMS.items():
            self._install(name, command)
        kept = ("REAME_MODEL_KERNELS", "GOMP_SPINCOUNT", "OPENBLAS_NUM_THREADS", "LANG")
        self._variables = {
            **{name: os.environ[name] for name in kept if name in os.environ},
            "PATH": str(self._programs),
            "HOME": str(folder),
            "PWD": str(folder),
            "REAME_SERVER_PORT": str(self.port(GATEWAY_PORT)),
            "REAME_ARCA_PORT": str(self.port(ARCA_PORT)),
            **(variables or {}),
        }

    def port(self, written):
        """The port that stands in for one of the manual's."""
        if written not in self.ports:
            holder = self.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            self.ports[written] = holder.getsockname()[1]
            # Linux lets a server listen on a port so held, and gives it to nobody else meanwhile.
            if sys.platform != "linux":
                holder.close()
        return self.ports[written]

    def run(self, text):
        """Returns what it printed. A server is left running, once it is ready."""
        if outside := reach_outside(text):
            raise CommandError(f"it names {outside}, which is not the test's own")
        for name, flags in _OTHER_PROGRAMS.items():
            if re.search(rf"(?<![\w-]){name}(?![\w-])", text):
                self._install(name, [need(name), *flags])
        script = _PORT.sub(lambda found: f"{found[1]}{self.port(int(found[2]))}", text)
        if role := _role(text):
            return self._serve(script.removesuffix("&"), role, port_served_by(text))
        state = self._private / "variables"
        save = shlex.join([need("env"), "-0"]) + f" > {shlex.quote(str(state))}"
        # `set -e` overlooks a failure before `&&`, so the status is checked as well.
        process, log = self._start(f"{script}\nstatus=$?\n{save}\nexit $status")
        try:
            process.wait(_TIMEOUT_S)
        finally:
            _kill(process)
        _check(process, log)
        self._variables = dict(each.split("=", 1) for each in state.read_text().split("\0")[:-1])
        return log.read_text(errors="replace")

    def _install(self, name, command):
        path = self._programs / name
        path.unlink(missing_ok=True)  # It may be a link to the real Python.
        path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        path.chmod(0o755)

    def _start(self, script):
        self._count += 1
        log = self._private / f"{self._count}.log"
        keyboard, terminal = pty.openpty()
        self.callback(os.close, keyboard)
        os.write(keyboard, _TYPED)
        with log.open("wb") as output, open(terminal, "rb") as typed:  # noqa: PTH123
            process = subprocess.Popen(
                [need("bash"), "-ae", "-o", "pipefail", "-c", script],
                cwd=self._variables["PWD"],
                env=self._variables,
                stdin=typed,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return process, log

    def _serve(self, script, role, port):
        if port in self._servers:
            _stop(*self._servers.pop(port))  # As the reader would, to free the port.
        process, log = self._start(script)
        self.callback(_stop, process, log)
        if port:
            self._servers[port] = process, log

        def is_ready():
            if role.announcement:
                return role.announcement in log.read_text(errors="replace")
            return is_listening(self.port(port))

        wait_until(lambda: process.poll() is not None or is_ready(), script, _TIMEOUT_S)
        _check(process, log, allowed=(None,))
        return log.read_text(errors="replace")


def _check(process, log, allowed=(0,)):
    if process.returncode not in allowed:
        printed = log.read_text(errors="replace")[-3000:]
        raise CommandError(f"it ended with status {process.returncode}:\n{printed}")


def _stop(process, log):
    if process.returncode is None:
        process.terminate()
        try:
            process.wait(_TIMEOUT_S)
        finally:
            _kill(process)
        _check(process, log, allowed=(0, -signal.SIGTERM))


def _kill(process):
    """Ends whatever is left of the command's own process group."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
