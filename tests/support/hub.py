"""A stand-in for Hugging Face on loopback."""

import contextlib
import hashlib
import http.server
import json
import threading


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, repos = self.path.partition("?")[0], self.server.repos
        repo = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        if repo not in repos:
            self._answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        elif repo in self.server.gated and not path.startswith("/api/"):
            self._answer(401, b"{}", {"X-Error-Code": "GatedRepo"})
        elif path.startswith("/api/"):
            listing = [
                {"type": "file", "path": name, "size": 1, "oid": "0"} for name in repos[repo]
            ]
            self._answer(200, json.dumps(listing).encode(), {})
        else:
            data = repos[repo][path.split("/", 5)[5]]
            self.server.downloads += self.command == "GET"
            self._answer(
                200, data, {"X-Repo-Commit": "0" * 40, "ETag": hashlib.sha256(data).hexdigest()}
            )

    do_HEAD = do_GET

    def _answer(self, status, data, headers):
        broken = self.server.broken and len(data) > 10_000 and self.command == "GET"
        self.send_response(410 if broken and "Range" in self.headers else status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if broken else data)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def mock_hub():
    """Its `repos` maps a repo's name to its files' names and bytes. `url` is for HF_ENDPOINT."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.repos, server.downloads, server.broken = {}, 0, False
        server.gated, server.url = set(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
