"""A fleet of real processes on loopback, over any of the stores that Reame supports."""

import contextlib
import signal
import subprocess

import redis

from bench.fleet import Boxes, start_arca, start_redis
from bench.processes import free_port, is_listening, wait_until
from tests.support.servers import SMALL, Api, need


class Store:
    """ARCA, one redis-server, the same behind TLS, or a Cluster of three."""

    def __init__(self, kind, directory):
        if kind != "arca":
            need("redis-server")
        if kind == "arca":
            self.nodes = [start_arca(directory)]
        elif kind == "cluster":
            self.nodes = [self._cluster_node(directory / str(n)) for n in range(3)]
            addresses = [f"127.0.0.1:{node.port}" for node in self.nodes]
            create = [need("redis-cli"), "--cluster", "create", *addresses, "--cluster-yes"]
            subprocess.run(create, check=True, capture_output=True)
        elif kind == "tls":
            self.nodes = [
                start_redis(directory, *self._tls_flags(directory, tls_port := free_port()))
            ]
        else:
            self.nodes = [start_redis(directory)]
        self._clustered = kind == "cluster"
        self.url = f"127.0.0.1:{self.nodes[0].port}"
        if kind == "tls":
            self.url = f"rediss://localhost:{tls_port}?ssl_ca_certs={directory / 'cert.pem'}"
        self._await_nodes()
        self.client = (redis.RedisCluster if self._clustered else redis.Redis)(
            "127.0.0.1", self.nodes[0].port
        )

    def stop(self):
        for node in self.nodes:
            node.kill()

    def start(self):
        for node in self.nodes:
            node.start()
        self._await_nodes()

    @contextlib.contextmanager
    def hung(self):
        for node in self.nodes:
            node.child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for node in self.nodes:
                node.child.send_signal(signal.SIGCONT)

    def _await_nodes(self):
        for node in self.nodes:
            wait_until(lambda node=node: is_listening(node.port), "the store")
            with redis.Redis("127.0.0.1", node.port) as client:
                wait_until(
                    lambda: (
                        not self._clustered
                        or "ok" in str(client.execute_command("CLUSTER", "INFO"))[:30]
                    ),
                    "the cluster",
                )

    @staticmethod
    def _cluster_node(directory):
        return start_redis(directory, "--cluster-enabled", "yes", "--cluster-port", free_port())

    @staticmethod
    def _tls_flags(directory, port):
        certificate, key = make_certificate(directory)
        return [
            "--tls-port",
            port,
            "--tls-cert-file",
            certificate,
            "--tls-key-file",
            key,
            "--tls-auth-clients",
            "no",
        ]


def make_certificate(directory):
    certificate, key = directory / "cert.pem", directory / "key.pem"
    command = [
        need("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=localhost",
    ]
    command += ["-addext", "subjectAltName=DNS:localhost", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class Fleet(Boxes):
    def __init__(self, kind, directory, model):
        self.store = Store(kind, directory)
        super().__init__(directory, self.store.url, model, **SMALL)
        self.callback(self.store.stop)

    def gateway(self, **settings):
        process = self.start_gateway(**settings)
        api = Api(process.port)
        api.process = process
        return api
