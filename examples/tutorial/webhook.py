"""Stands in for Slack: prints each message that is posted to the given port, until Ctrl-C."""

import json
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer


class Printer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(message["text"], flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        """Leaves out the line for each request."""


with HTTPServer(("127.0.0.1", int(sys.argv[1])), Printer) as server, suppress(KeyboardInterrupt):
    server.serve_forever()
