"""A stand-in for a worker, whose answers a test writes piece by piece as they stream."""

import contextlib
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from reame.fleet.keys import WORKERS
from reame.protocol.events import Accepted, Finished, Text
from reame.protocol.heartbeats import Heartbeat, ModelCard, Pace
from reame.protocol.stats import WorkerStats
from reame.protocol.wire import KEEPALIVE_INTERVAL_S, decode_text_job, encode_event


class PacedAnswer:
    def __init__(self, job):
        self.messages = [(message.role, message.content) for message in job.prompt.messages]
        self._lines = queue.SimpleQueue()
        self._lines.put(encode_event(Accepted()))

    def write(self, text):
        self._lines.put(encode_event(Text(text)))

    def finish(self, text, reason="stop"):
        self.write(text)
        self._lines.put(encode_event(Finished((reason,), 30, 20, 9)))
        self.hang_up()

    def hang_up(self):
        self._lines.put(b"")

    def next_line(self):
        try:
            return self._lines.get(timeout=KEEPALIVE_INTERVAL_S)
        except queue.Empty:
            return b"\n"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send([msgspec.json.encode(WorkerStats())])

    def do_POST(self):
        answer = PacedAnswer(decode_text_job(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answers.put(answer)
        self._send(iter(answer.next_line, b""))

    def _send(self, lines):
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            for line in lines:
                self.wfile.write(line)

    def log_message(self, *_):
        pass


class PacedWorker(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers = queue.SimpleQueue()

    def next_answer(self):
        """Waits for a job."""
        return self.answers.get(timeout=60)


@contextlib.contextmanager
def paced_worker(arca):
    with PacedWorker() as worker:
        threading.Thread(target=worker.serve_forever, daemon=True).start()
        card = ModelCard("paced", "ab" * 32, "none", 4096, "print", "", 2)
        url = f"http://127.0.0.1:{worker.server_port}"
        beat = Heartbeat("w-paced", url, "token", card, Pace(0.01, 0.01), 1_700_000_000)
        arca.set(WORKERS.member_key(beat.id), msgspec.json.encode(beat))
        arca.sadd(WORKERS.key, beat.id)
        try:
            yield worker
        finally:
            worker.shutdown()
