"""The Prometheus rules and the Grafana dashboard."""

import json
import re
from contextlib import suppress
from math import log2

from pytest import approx

from otel_paef.annotation import judge_metrics, measure_metrics, sidecar_metrics
from otel_paef.demo.scenarios import SCENARIOS
from otel_paef.measures.readings import Mode
from tests.integration.programs import SHIPPED, Prometheus, read_yaml, run
from tests.support.demo_traces import record
from tests.support.sidecar import Serve
from tests.support.sink import eventually

FOLDER = SHIPPED / "prometheus"
RULES = [
    rule
    for name in read_yaml(FOLDER / "prometheus.yaml")["rule_files"]
    for group in read_yaml(FOLDER / name)["groups"]
    for rule in group["rules"]
]
DASHBOARD = json.loads((SHIPPED / "grafana/dashboard.json").read_text(encoding="utf-8"))
QUERIES = [
    target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ()) if "expr" in target
]
METRICS = {
    metric.prometheus_name: metric
    for module in (judge_metrics, measure_metrics, sidecar_metrics)
    for metric in module.METRICS
}
NAME = re.compile(r"[\w:]*paef_[\w:]+")
HEALTHY, RETRIED, STALE, INVENTED = SCENARIOS


def test_rules_and_dashboard_name_only_metrics_and_labels_that_exist():
    labels = {name: {*metric.labels, "job", "instance"} for name, metric in METRICS.items()}
    labels |= {f"{name}_bucket": {"le"} for name, metric in METRICS.items() if metric.kind == "histogram"}
    recorded = {rule["record"] for rule in RULES if "record" in rule}
    expressions = [rule["expr"] for rule in RULES] + QUERIES
    assert set(NAME.findall(" ".join(expressions))) - recorded - labels.keys() == set()
    for name, selector in re.findall(rf"({NAME.pattern})\{{(.*?)\}}", " ".join(expressions)):
        if name not in recorded:
            assert set(re.findall(r"(\w+)[=!]", selector)) <= labels[name], name


def test_every_failure_mode_has_an_alert():
    alerts = " ".join(rule["expr"] for rule in RULES if "alert" in rule)
    assert set(re.findall(r'mode="(.*?)"', alerts)) == set(Mode)


def test_the_rules_pass_their_own_tests(promtool):
    run(promtool, "check", "config", "prometheus.yaml", cwd=FOLDER)
    assert "SUCCESS" in run(promtool, "test", "rules", "rules-test.yaml", cwd=FOLDER)


def test_prometheus_rebuilds_the_fleets_measures_from_real_replicas(prometheus, start, tmp_path):
    env = {"PAEF_HASH_KEY": "shared-by-the-replicas"}
    replicas = [start(Serve(tmp_path / name, "--settle", 0, env=env)) for name in "ab"]
    server = start(Prometheus(prometheus, tmp_path, replicas))

    def play(*scenarios_of_each):
        for replica, scenarios in zip(replicas, scenarios_of_each, strict=True):
            replica.send(fresh(scenarios))

    def fresh(scenarios):
        _, request = record(scenarios)
        for span in request.resource_spans[0].scope_spans[0].spans:
            span.trace_id = len(scenarios).to_bytes(2) + span.trace_id[2:]
        return request.SerializeToString()

    # Prometheus counts from a series' first sample, so the measured traffic comes after that.
    play(SCENARIOS, SCENARIOS)
    eventually(lambda: server.query("sum(paef_agent_runs_total)") == [8])
    play([STALE] * 300, [HEALTHY] * 10 + [RETRIED] * 10 + [INVENTED] * 80)
    eventually(lambda: server.query("sum(paef_agent_runs_total)") == [408], timeout=120)

    # The mean of the replicas' own rates would be 0.5, and of their entropies 0.36.
    calls = 300 + 10 + 2 * 10 + 80
    expected = {
        'tool:paef_partial_rate:ratio1h{tool="track_order"}': 300 / calls,
        'tool:paef_partial_rate:ratio1h{tool="find_order"}': 0,
        'tool:paef_failed_rate:ratio1h{tool="track_order"}': 90 / calls,
        'signal:paef_entropy:bits1h{signal="tool_path"}': -sum(p * log2(p) for p in (0.8, 0.2)),
    }

    # increase() extrapolates by up to a scrape, an error that shrinks as the series grow longer.
    def measured():
        return {query: next(iter(server.query(query)), None) for query in expected}

    with suppress(AssertionError):
        eventually(lambda: measured() == approx(expected, abs=0.015))
    assert measured() == approx(expected, abs=0.03)

    eventually(lambda: server.query('ALERTS{alertname="PaefSilentToolDegradation", tool="track_order"}'))
    assert not server.query('ALERTS{alertname="PaefSilentToolDegradation", tool="find_order"}')

    variables = {"$__rate_interval": "1h", "$__range": "1h", "$service": ".*", "$agent": ".*"}
    needs_other_traffic = re.compile("explanation|agreement|judge")
    for query in QUERIES:
        filled = re.sub(r"\$\w+", lambda match: variables[match[0]], query)
        assert server.query(filled) or needs_other_traffic.search(query), query
