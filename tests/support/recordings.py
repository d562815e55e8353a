"""Where the recordings of real frameworks are, and edited copies of them."""

import gzip
import json
from pathlib import Path

from otel_paef.otlp.files.reading import read_requests

FIXTURES = Path(__file__).parents[1] / "fixtures"
CAPTURES = FIXTURES / "captures"
CODING_AGENTS = FIXTURES / "coding_agents"


def only(folder, stack, *scenarios):
    """The truth of these scenarios, by trace id."""
    truths = map(json.loads, (folder / f"{stack}.truth.jsonl").read_text().splitlines())
    return {truth["trace_id"]: truth for truth in truths if truth["scenario"] in scenarios}


def rewrite(folder, stack, target, truths, edit=lambda span: span, logs=True):
    """Copies these runs. `edit` changes a span, or returns None to drop it."""
    lines = []
    for line in gzip.decompress((folder / f"{stack}.otlp.jsonl.gz").read_bytes()).decode().splitlines():
        if not any(trace_id in line for trace_id in truths):
            continue
        request = json.loads(line)
        for scope in _scopes(request):
            scope["spans"] = list(filter(None, (edit(s) for s in scope["spans"] if s["traceId"] in truths)))
        if logs or "resourceSpans" in request:
            lines.append(json.dumps(request))
    (target / f"{stack}.truth.jsonl").write_text("\n".join(map(json.dumps, truths.values())))
    path = target / f"{stack}.otlp.jsonl.gz"
    path.write_bytes(gzip.compress("\n".join(lines).encode(), compresslevel=1))
    return path


def spans_of(path):
    requests = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    return [span for request in requests for scope in _scopes(request) for span in scope["spans"]]


def truncate_values(limit):
    """Does what OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT does."""

    def edit(span):
        for holder in (span, *span.get("events", ())):
            for attribute in holder.get("attributes", ()):
                value = attribute["value"]
                if "stringValue" in value:
                    value["stringValue"] = value["stringValue"][:limit]
        return span

    return edit


def _scopes(request):
    return [scope for resource in request.get("resourceSpans", ()) for scope in resource["scopeSpans"]]


def requests_in(path):
    """The signal and the body of each request in a file."""
    with open(path, "rb") as file:
        return [(request.signal, request.data) for request in read_requests(file)]
