"""Checks scores against a real Phoenix, with authentication on. Needs Linux, `unshare` and `ip`.

    python -m venv /tmp/phoenix
    /tmp/phoenix/bin/pip install arize-phoenix==20.26.1 'opentelemetry-sdk<1.46'
    python -m benchmarks.backends.phoenix_scores /tmp/phoenix/bin/phoenix

Phoenix listens on every interface and reports usage. So this turns the reports off, and moves itself into a
network namespace that has only loopback.
"""

import argparse
import os
import secrets
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import urllib3

from tests.store.traffic import spans
from tests.support.sidecar import Serve
from tests.support.sink import eventually

URL = "http://127.0.0.1:6006"
KEY = f"a1{secrets.token_hex(16)}"
RUNS, FAILING = 250, range(0, 250, 10)
FAILED_RUNS = "trace_annotations['paef_verdict'].label == 'failed'"
HEADERS = {"Authorization": f"Bearer {KEY}"}
SETTINGS = f"""
serve:
  settle: 0
  backends:
    phoenix: {{kind: phoenix, url: "{URL}", headers: {{authorization: "Bearer ${{PHOENIX_API_KEY}}"}}}}
"""


@contextmanager
def phoenix(program: str, folder: Path) -> Iterator[None]:
    variables = {
        "HOME": str(folder),
        "PHOENIX_WORKING_DIR": str(folder / "phoenix"),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ENABLE_MCP_SERVER": "false",
        "PHOENIX_ENABLE_AUTH": "true",
        "PHOENIX_SECRET": f"b2{secrets.token_hex(16)}",
        "PHOENIX_ADMIN_SECRET": KEY,
    }
    log = folder / "phoenix.log"

    def is_up() -> bool:
        assert process.poll() is None, log.read_text()
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"{URL}/healthz", retries=False).status == 200
        return False

    with log.open("w") as output:
        process = subprocess.Popen([program, "serve"], env=variables, stdout=output, stderr=output)
    try:
        eventually(is_up, timeout=600)
        yield
    finally:
        process.kill()
        process.wait()


def annotations(trace_ids: list[str]) -> list[dict]:
    found = []
    for start in range(0, len(trace_ids), 50):
        fields = [("limit", "1000"), *(("trace_ids", each) for each in trace_ids[start : start + 50])]
        url = f"{URL}/v1/projects/default/trace_annotations"
        found += urllib3.request("GET", url, fields=fields, headers=HEADERS, timeout=60).json()["data"]
    return found


def traces_matching(condition: str) -> set[str]:
    """As the filter box of Phoenix's page asks."""
    query = """query ($condition: String) { projects { edges { node {
        spans(first: 1000, filterCondition: $condition) { edges { node { context { traceId } } } } } } } }"""
    body = {"query": query, "variables": {"condition": condition}}
    answer = urllib3.request("POST", f"{URL}/graphql", json=body, headers=HEADERS, timeout=60).json()
    assert "errors" not in answer, answer
    [project] = answer["data"]["projects"]["edges"]
    return {span["node"]["context"]["traceId"] for span in project["node"]["spans"]["edges"]}


def check(program: str, folder: Path) -> None:
    (config := folder / "paef.yaml").write_text(SETTINGS)
    request, trace_ids = spans(RUNS, FAILING)
    expected = sorted((each, "failed" if n in FAILING else "ok") for n, each in enumerate(trace_ids))

    def serve(name: str) -> Serve:
        return Serve(folder / name, "--config", config, env={"PHOENIX_API_KEY": KEY})

    def check_delivery(sidecar: Serve, case: str) -> None:
        eventually(lambda: sidecar.metrics()("paef_outbox_items_total", outcome="delivered") == RUNS, 300)
        found = annotations(trace_ids)
        assert sorted((each["trace_id"], each["result"]["label"]) for each in found) == expected
        assert KEY not in sidecar.output
        print(f"{case}: {len(found)} annotations, {dict(Counter(each['result']['label'] for each in found))}")

    with serve("first") as sidecar:
        sidecar.send(request)
        eventually(lambda: sidecar.request("GET", "/api/v1/totals").json()["runs"] == RUNS)
    with phoenix(program, folder):
        with serve("first") as sidecar:
            check_delivery(sidecar, "Phoenix was down, and the sidecar was killed")
        with serve("second") as sidecar:
            sidecar.send(request)
            check_delivery(sidecar, "Another sidecar sent the same runs")
        assert traces_matching(FAILED_RUNS) == {trace_ids[number] for number in FAILING}
        print(f"{FAILED_RUNS} finds the {len(FAILING)} failed runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("phoenix", help="the `phoenix` program")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.isolated:
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *sys.orig_argv, "--isolated"])
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a network of its own"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with TemporaryDirectory() as folder:
        check(arguments.phoenix, Path(folder))


if __name__ == "__main__":
    main()
