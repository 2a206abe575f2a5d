"""A small HTTP server on loopback, for tests of remote models."""

import json
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any


@dataclass
class Received:
    path: str
    headers: Any
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)


@dataclass
class Reply:
    body: Any = ""  # a text, or anything for json.dumps
    status: int = 200
    headers: dict = field(default_factory=dict)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


@contextmanager
def serving(answer):
    """Yields a server with a `url` and a list of what it `received`. `answer` gives a `Reply` or a body."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            request = Received(
                self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
            )
            server.received.append(request)
            reply = answer(request)
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
            with suppress(ConnectionError):
                self.send_response(reply.status)
                for name, value in {"Content-Length": len(content), **reply.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        server.url, server.received = f"http://127.0.0.1:{server.server_port}", []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
