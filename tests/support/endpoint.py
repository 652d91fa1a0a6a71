"""A stand-in for some other OpenAI server."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, json.dumps({"data": self.server.models}).encode())

    def do_POST(self):
        self.server.request.headers = self.headers
        self.server.request.body = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(self.server.request.body)
        self.server.calls.append((self.path, self.headers, body))
        self.answer(*self.server.behave(body))

    def answer(self, status, content):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    """`behave` turns a request's body into a status and a reply; `calls` lists the requests."""

    models = ({"id": "big", "owned_by": "someone"},)
    # For `behave`: the headers and the exact bytes of the request that it is answering.
    request = threading.local()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def says(self, text):
        reply = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
        self.calls, self.behave = [], lambda _: (200, json.dumps(reply).encode())


@contextlib.contextmanager
def mock_endpoint():
    with Endpoint(("127.0.0.1", 0), _Handler) as endpoint:
        endpoint.says("Deep answer")
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        yield endpoint
        endpoint.shutdown()
