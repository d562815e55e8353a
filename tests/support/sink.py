"""An OTLP backend on loopback, over HTTP and gRPC, that keeps what it gets and answers as scripted."""

import gzip
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_paef.otlp.json_codec import from_json
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.protocol import SERVICES


@dataclass
class Received:
    signal: Signal
    body: bytes
    """As protobuf, uncompressed."""
    headers: dict
    path: str = ""
    at: float = field(default_factory=time.monotonic)

    @property
    def spans(self):
        if self.signal is not Signal.TRACES:
            return []
        request = ExportTraceServiceRequest.FromString(self.body)
        return [span for r in request.resource_spans for scope in r.scope_spans for span in scope.spans]


@dataclass
class Answer:
    status: int | grpc.StatusCode | None
    """None closes an HTTP connection without a word."""
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    """Trailers, over gRPC."""


def eventually(condition, timeout=60):
    """Polls until the condition holds, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def attributes_of(span):
    def plain(value):
        kind = value.WhichOneof("value")
        if kind == "array_value":
            return [plain(item) for item in value.array_value.values]
        return getattr(value, kind) if kind else None

    return {attribute.key: plain(attribute.value) for attribute in span.attributes}


class Sink:
    """`script(received)` returns an Answer, or None to accept. `tls` is (certificate, key, client CA)."""

    def __init__(self, script=None, tls=None, ports=(0, 0), keep=True):
        self.script = script
        self._keep = keep
        self.attempts = []
        self.accepted = []
        self._http = ThreadingHTTPServer(("127.0.0.1", ports[0]), partial(_Handler, self))
        self._http.handle_error = lambda *_: None
        self._grpc = grpc.server(ThreadPoolExecutor(4), options=[("grpc.so_reuseport", 0)])
        for signal, service in SERVICES.items():
            methods = {"Export": grpc.unary_unary_rpc_method_handler(partial(self._export, signal))}
            self._grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.name, methods)])
        if tls:
            certificate, key, authority = tls
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
            context.load_cert_chain(certificate, key)
            context.verify_mode = ssl.CERT_REQUIRED
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
            pair = key.read_bytes(), certificate.read_bytes()
            credentials = grpc.ssl_server_credentials([pair], authority.read_bytes(), True)
            port = self._grpc.add_secure_port(f"127.0.0.1:{ports[1]}", credentials)
        else:
            port = self._grpc.add_insecure_port(f"127.0.0.1:{ports[1]}")
        self.ports = self._http.server_port, port
        secure = "s" if tls else ""
        self.http_url = f"http{secure}://127.0.0.1:{self._http.server_port}"
        self.grpc_url = f"grpc{secure}://127.0.0.1:{port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(None).wait()

    @property
    def spans(self):
        return [span for received in list(self.accepted) for span in received.spans]

    def requests(self, signal):
        return [received for received in list(self.accepted) if received.signal is signal]

    def wait_for_spans(self, count, timeout=60):
        eventually(lambda: len(self.spans) >= count, timeout)
        return self.spans

    def answer(self, received):
        if not self._keep:
            return self.script(received)
        self.attempts.append(received)
        answer = self.script(received) if self.script else None
        if answer is None or answer.status in (200, grpc.StatusCode.OK):
            self.accepted.append(received)
        return answer

    def _export(self, signal, body, context):
        answer = self.answer(Received(signal, body, dict(context.invocation_metadata())))
        if answer and answer.status is not grpc.StatusCode.OK:
            context.set_trailing_metadata(tuple(answer.headers.items()))
            context.abort(answer.status, answer.body.decode())
        return answer.body if answer else b""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, sink, *arguments):
        self._sink = sink
        super().__init__(*arguments)

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers["content-length"]))
        if len(body) < int(headers["content-length"]):
            return
        signal = next((signal for signal in Signal if f"/{signal}" in self.path), Signal.TRACES)
        if headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        if headers["content-type"] == "application/json":
            body = from_json(signal, body).request
        answer = self._sink.answer(Received(signal, body, headers, self.path)) or Answer(200)
        if answer.status is None:
            self.close_connection = True
            return
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/x-protobuf", **answer.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass
