"""Three replicas on one PostgreSQL, behind the Collector, report what one sidecar reports.

For a file of your own, with a request for each run: python -m tests.integration.test_fleet FILE
"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.paef.traffic import RUN_NS, START_NS
from otel_paef.otlp.wire import Signal
from tests.integration import peers
from tests.integration.programs import Collector, free_address
from tests.integration.traffic import spans_in
from tests.sidecar.recipients import Recipient
from tests.store.traffic import spans
from tests.support.commands import printed
from tests.support.postgres import Postgres
from tests.support.recordings import requests_in
from tests.support.sidecar import Serve
from tests.support.sink import Sink, eventually

SETTINGS = {
    "PAEF_SERVE_SETTLE": "1",
    "PAEF_HASH_KEY": "one key for all replicas",
    "PAEF_WEBHOOKS_WITH_JSON": "true",
}
GROUP_FIELDS = (
    "group",
    "title",
    "state",
    "runs",
    "agent_runs",
    "users",
    "tokens",
    "cost_usd",
    "releases",
    "trace_ids",
)


def stored_runs(sidecar):
    return sidecar.request("GET", "/api/v1/totals").json().get("runs")


def regressions_sent(webhook):
    alerts = [message["alert"] for message in webhook.messages]
    return [
        (alert["state"], alert["group"], alert["release"])
        for alert in alerts
        if alert["mode"] == "regression"
    ]


def outcome(folder, env, webhook):
    report = printed("report", "--data-dir", folder, env=env)
    return {
        "verdicts": report["verdicts"],
        "groups": [{name: group.get(name) for name in GROUP_FIELDS} for group in report["failures"]],
        "alerts": [
            (each["state"], each["group"]) for each in report["alerts"] if each["mode"] == "regression"
        ],
        "sent": regressions_sent(webhook),
    }


def from_one_sidecar(folder, requests, runs):
    with Recipient() as webhook, Serve(folder, env=SETTINGS | {"PAEF_WEBHOOKS_URLS": webhook.url}) as sidecar:
        for request in requests:
            sidecar.send(request)
        eventually(lambda: stored_runs(sidecar) == runs, 300)
        eventually(lambda: len(regressions_sent(webhook)) >= 2)
        assert sidecar.stop() == 0
        return outcome(folder, SETTINGS, webhook)


def from_a_fleet(otelcol, folder, requests, runs):
    """The database dies as the bad release begins, and the replica that watches dies while it is down."""
    with ExitStack() as stack:
        start = stack.enter_context
        postgres, backend, webhook = start(Postgres()), start(Sink()), start(Recipient())
        env = SETTINGS | {"PAEF_HISTORY_URL": postgres.new_url(), "PAEF_WEBHOOKS_URLS": webhook.url}
        addresses = [free_address() for _ in range(3)]
        routes = {"BACKEND_URL": backend.http_url, "REPLICAS": json.dumps(addresses)}
        collector = start(Collector(otelcol, folder, "replicas.yaml", **routes))

        def replica(number):
            flags = "--grpc", addresses[number], "--export", collector.annotated_url
            return start(Serve(folder / f"paef-{number}", *flags, env=env))

        def send(first_percent, last_percent):
            part = requests[len(requests) * first_percent // 100 : len(requests) * last_percent // 100]
            for request in part:
                collector.send(request)
            return spans_in((Signal.TRACES, request) for request in part)

        def exported():
            return len({(span.trace_id, span.span_id) for span in backend.spans})

        replicas = [replica(number) for number in range(3)]
        sent = send(0, 45)
        eventually(lambda: stored_runs(replicas[1]), 300)
        postgres.kill()
        sent += send(45, 60)
        eventually(lambda: exported() == sent, 300)  # Spans flow without the database.
        sent += send(60, 65)
        assert "now watches" in replicas[0].output
        replicas[0].kill()
        postgres.start()
        sent += send(65, 80)
        replicas[0] = replica(0)
        sent += send(80, 100)

        eventually(lambda: exported() == sent and stored_runs(replicas[1]) == runs, 300)
        eventually(lambda: len(regressions_sent(webhook)) >= 2, 120)
        assert all(each.metrics()("paef_spans_accepted_total") for each in replicas)
        assert [each.stop() for each in replicas] == [0, 0, 0]
        return outcome(folder / "paef-2", env, webhook)


def compare(otelcol, folder, requests, runs):
    expected = from_one_sidecar(folder / "alone", requests, runs)
    assert [state for state, *_ in expected["sent"]] == ["raised", "cleared"]
    assert from_a_fleet(otelcol, folder, requests, runs) == expected
    return expected


def test_a_fleet_that_loses_its_database_and_a_replica_reports_as_one_sidecar(otelcol, tmp_path):
    releases = ["1.0"] * 27 + ["1.1"] * 12 + ["1.2"] * 21
    requests = [
        spans(
            10, (1, 4, 7) if release == "1.1" else (), release=release, start_ns=START_NS + 10 * n * RUN_NS
        )[0]
        for n, release in enumerate(releases)
    ]
    found = compare(otelcol, tmp_path, requests, 600)
    assert [(group["runs"], group["agent_runs"]) for group in found["groups"]] == [(36, 600)]


if __name__ == "__main__":
    bodies = [body for _, body in requests_in(sys.argv[1])]
    with TemporaryDirectory() as scratch:
        print(json.dumps(compare(peers.find("otelcol"), Path(scratch), bodies, len(bodies)), indent=2))
