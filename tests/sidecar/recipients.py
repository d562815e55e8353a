"""A server on loopback that takes OTLP and JSON on one port, as Phoenix and Langfuse do."""

import json
import threading
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.sink import Answer


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes

    @property
    def is_json(self):
        return self.headers["content-type"] == "application/json"

    @property
    def json(self):
        return json.loads(self.body)


class Recipient:
    """`script(post)` returns an Answer, or None to accept."""

    def __init__(self, script=None, tls=None):
        self.script = script
        self.attempts = []
        self.accepted = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, self))
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def messages(self):
        return [post.json for post in list(self.accepted) if post.is_json]


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, recipient, *arguments):
        self._recipient = recipient
        super().__init__(*arguments)

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        post = Post(self.path, headers, self.rfile.read(int(headers["content-length"])))
        answer = (self._recipient.script and self._recipient.script(post)) or Answer(200)
        self._recipient.attempts.append(post)
        if answer.status < 300:
            self._recipient.accepted.append(post)
        self.send_response(answer.status)
        for name, value in (answer.headers | {"Content-Length": len(answer.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass
