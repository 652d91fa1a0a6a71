"""The deployment files are valid, and the very commands in them make a fleet, here on loopback."""

import contextlib
import json
import os
import re
import shlex
import shutil
import sqlite3
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

import redis

from bench.fleet import start_arca, start_server
from bench.processes import REAME, Process, free_port, wait_until
from tests.support.fleets import make_certificate
from tests.support.servers import Api, endless, missing, need, serving

ROOT = Path(__file__).parents[2]
UNITS = sorted(ROOT.glob("deploy/systemd/*.service"))


def replaced(text, changes):
    return re.sub("|".join(map(re.escape, changes)), lambda found: str(changes[found[0]]), text)


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = subprocess.run(
                [*command, "version", "--short"], capture_output=True, text=True
            )
            if version.returncode == 0 and not version.stdout.startswith("1."):
                return command
    return missing("Docker Compose 2 or later")


def test_compose(tiny, tmp_path):
    command = [*compose_command(), "-f", ROOT / "docker-compose.yml", "config", "--format", "json"]
    assert b"choose a" in subprocess.run(command, capture_output=True).stderr
    given = {"REAME_ARCA_PASSWORD": "secret", "REAME_SERVER_API_KEY": "key", "MODEL": str(tiny)}
    ports = {"6420": free_port(), "8080": free_port(), "7001": free_port()}
    services = json.loads(subprocess.check_output(command, env=os.environ | given))["services"]
    changes = {str(tiny): tiny, "0.0.0.0": "127.0.0.1", "arca:": "127.0.0.1:", **ports}
    with contextlib.ExitStack() as stack:
        for name, service in services.items():
            arguments = [replaced(word, changes) for word in service["command"]]
            settings = {
                key.removeprefix("REAME_"): value for key, value in service["environment"].items()
            }
            check = [sys.executable, "-c", replaced(service["healthcheck"]["test"][3], ports)]

            def healthy(check=check):
                return not subprocess.run(
                    check, env=os.environ | given, capture_output=True
                ).returncode

            assert name == "arca" or not healthy()
            process = stack.enter_context(
                Process(
                    [*REAME, *arguments], tmp_path / "log", {"home": tmp_path / name, **settings}
                )
            )
            process.wait_until(healthy, name)
        assert Api(ports["8080"], "key").chat("Hi").status == 200


def test_systemd_units(tiny, tmp_path):
    port, config = free_port(), tmp_path / "reame.ini"
    arca_port = free_port()
    changes = {
        "10.0.0.1": "127.0.0.1",
        "6420": arca_port,
        "smollm2-1.7b": tiny,
        "password = ": f"port = {arca_port}\npassword = secret",
        "api_key = ": f"port = {port}\napi_key = key",
        "7001": 0,
    }
    config.write_text(replaced((ROOT / "deploy/reame.ini").read_text(), changes))
    here = {
        "/opt/reame/.venv/bin/reame": Path(sys.executable).with_name("reame"),
        "/etc/reame.ini": config,
    }
    with contextlib.ExitStack() as stack:
        for unit in UNITS:
            (tmp_path / unit.name).write_text(text := replaced(unit.read_text(), here))
            verify = subprocess.run(
                [need("systemd-analyze"), "verify", tmp_path / unit.name], capture_output=True
            )
            assert (verify.returncode, verify.stderr) == (0, b"")
            command = shlex.split(re.search("ExecStart=(.*)", text)[1])
            stack.enter_context(Process(command, tmp_path / "log", {"home": tmp_path / "state"}))
        wait_until(Api(port, "key").ready, "the fleet", 30)
        assert Api(port, "key").chat("Hi", headers={"Host": "llm.example.com"}).status == 200


def test_nginx_passes_a_stream_on_as_it_comes(smollm_nuc, home, tmp_path):
    certificate, key = make_certificate(tmp_path)
    with serving(smollm_nuc, home) as api:
        port = free_port()
        changes = {
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/letsencrypt/live/llm.example.com/fullchain.pem": certificate,
            "/etc/letsencrypt/live/llm.example.com/privkey.pem": key,
            "8080": api.port,
        }
        site = replaced((ROOT / "deploy/nginx.conf").read_text(), changes)
        paths = "".join(
            f"{use}_temp_path {tmp_path};"
            for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        main = f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}\n"
        main += f"http {{ access_log off; {paths}\n{site}}}"
        (tmp_path / "nginx.conf").write_text(main)
        with start_server(
            [need("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"],
            tmp_path / "nginx.log",
            port,
        ):
            tls = urllib.request.HTTPSHandler(
                context=ssl.create_default_context(cafile=certificate)
            )
            opener = urllib.request.build_opener(tls, urllib.request.ProxyHandler({}))
            body = json.dumps(endless(stream=True)).encode()
            with opener.open(f"https://localhost:{port}/v1/chat/completions", body) as stream:
                assert all(stream.readline() for _ in range(6))
                assert api.counters()["steps"] < 100
            wait_until(lambda: api.counters()["cancelled_requests"], "the cancellation")


def test_a_backup_of_a_running_arca_restores(tmp_path):
    (tmp_path / "new" / "arca").mkdir(parents=True)
    with start_arca(tmp_path / "old") as old:
        redis.Redis("127.0.0.1", old.port).set("k", "v")
        with contextlib.closing(sqlite3.connect(tmp_path / "old/arca/arca.sqlite")) as database:
            database.execute("VACUUM INTO ?", [str(tmp_path / "new/arca/arca.sqlite")])
    with start_arca(tmp_path / "new") as new:
        assert redis.Redis("127.0.0.1", new.port).get("k") == b"v"
