"""Replays PAEF's experiments and healthy noise as SDK spans through a real `otel-paef serve`.

    python -m benchmarks.paef experiments
    python -m benchmarks.paef healthy [--seeds 20] [--runs 10000]

Even seeds have hints, and odd ones have none.
Exits 1 if a window, an alert or the rate of false alerts is not as it should be.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks.paef.experiments import ALERT_WITHIN, Experiment, experiments, healthy
from benchmarks.paef.traffic import Recorder, Run, run_number
from otel_paef import sdk
from tests.support.sidecar import COMMAND, Serve

CHUNK = 100
BACKLOG = 2000
TOLERANCE = 1e-3


def send(serve: Serve, service: str, runs: Iterable[Run], hints: bool, paced: bool = False) -> None:
    """`paced` lets the sidecar review each 20 outcomes before the next, so an alert's delay can be read."""
    provider = TracerProvider(resource=Resource({"service.name": service}))
    provider.add_span_processor(
        BatchSpanProcessor(OTLPSpanExporter(f"{serve.http_url}/v1/traces", timeout=120))
    )
    tracer, numbered, sent, waiting = provider.get_tracer(__name__), enumerate(runs), 0, []
    while chunk := list(islice(numbered, CHUNK)):
        traces = [(Recorder(tracer, index, run, hints).record(), run.outcome) for index, run in chunk]
        provider.force_flush()
        waiting += [{"trace_id": trace_id, **outcome} for trace_id, outcome in traces if outcome]
        if not paced:
            sdk.report_outcomes(waiting, endpoint=serve.http_url, timeout=120)
            waiting = []
        sent += len(chunk)
        if sent % BACKLOG == 0:
            wait_for(serve, service, sent - BACKLOG)
    provider.shutdown()
    wait_for(serve, service, sent)
    for start in range(0, len(waiting), 20):
        sdk.report_outcomes(waiting[start : start + 20], endpoint=serve.http_url, timeout=120)
        time.sleep(1.2)


def wait_for(serve: Serve, service: str, runs: int) -> None:
    deadline = time.monotonic() + 900
    while serve.metrics()("paef_agent_runs_total", service=service) < runs:
        if time.monotonic() > deadline:
            sys.exit(f"the sidecar did not measure {runs} runs of {service}:\n{serve.output[-2000:]}")
        time.sleep(1)


def final_report(serve: Serve) -> dict:
    serve.stop()
    command = [*COMMAND, "report", "--json", "--data-dir", str(serve.data_dir)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def check(experiment: Experiment, report: dict) -> bool:
    def is_ours(item: dict) -> bool:
        place = item["service"], item.get("signal", ""), item.get("tool", "search_catalog")
        return place == (experiment.name, experiment.signal, "search_catalog")

    measure = next(m for d in report["dimensions"] for m in d["measures"] if m["mode"] == experiment.mode)
    readings = [reading for series in measure["series"] if is_ours(series) for reading in series["readings"]]
    rises = [a for a in report["alerts"] if a["service"] == experiment.name and a["state"] == "raised"]
    end = len(experiment.warm_up)
    good = all(run_number(alert["window"]["end_ns"]) > end for alert in rises)
    notes = [] if good else ["an alert during the warm-up"]
    if experiment.lasting:
        ours = [a for a in rises if a["mode"] == experiment.mode and is_ours(a)]
        delay = run_number(ours[0]["window"]["end_ns"]) - end if ours else None
        good &= delay is not None and delay <= ALERT_WITHIN
        notes.append(f"alert after {delay} runs" if ours else "no alert")
    for stage in () if experiment.lasting else experiment.stages:
        end += len(stage.runs)
        reading = next((r for r in readings if run_number(r["end_ns"]) == end), None)
        if reading is None:
            good, notes = False, [*notes, "no window"]
            continue
        values = reading["values"] | {"score": reading["score"]}
        good &= reading["flagged"] == stage.flagged
        good &= all(abs(values[name] - value) < TOLERANCE for name, value in stage.expected.items())
        term = next(iter(stage.expected), "score")
        notes.append(f"{term} {values[term]:.3f}{' flagged' * reading['flagged']}")
    print(f"{'pass' if good else 'FAIL'}  {experiment.mode}  {experiment.name:26} {', '.join(notes)}")
    return good


def replay_experiments(serve: Serve) -> bool:
    def replay(experiment: Experiment) -> None:
        runs = experiment.warm_up + [run for stage in experiment.stages for run in stage.runs]
        send(
            serve,
            experiment.name,
            runs,
            experiment.hints,
            paced=experiment.signal in ("recent", "correctness"),
        )

    chosen = list(experiments())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(replay, chosen))
    report = final_report(serve)
    return all([check(experiment, report) for experiment in chosen])  # noqa: C419 (each prints its line)


def replay_healthy(serve: Serve, seeds: int, runs: int) -> bool:
    for seed in range(seeds):
        send(serve, f"seed-{seed}", healthy(seed, runs), hints=seed % 2 == 0)
    return check_healthy(final_report(serve), seeds)


def check_healthy(report: dict, seeds: int) -> bool:
    rises = [alert for alert in report["alerts"] if alert["state"] == "raised"]
    for alert in rises:
        print(f"false alert: {alert['service']} {alert['mode']} {alert['summary']}")
    for measure in (m for dimension in report["dimensions"] for m in dimension["measures"]):
        measured = {series["service"] for series in measure["series"]}
        flagged = {s["service"] for s in measure["series"] if any(r["flagged"] for r in s["readings"])}
        print(f"{measure['mode']}: measured in {len(measured)} seeds, a flagged window in {len(flagged)}")
    alerting = len({alert["service"] for alert in rises})
    print(f"{alerting} of {seeds} seeds raised an alert, in {report['runs']:,} runs")
    return alerting <= seeds / 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("experiments", "healthy"))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--data-dir", type=Path, help="keep the sidecar's data in this new folder")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = arguments.data_dir or Path(temporary)
        with Serve(folder, "--settle", 1) as serve:
            if arguments.part == "experiments":
                good = replay_experiments(serve)
            else:
                good = replay_healthy(serve, arguments.seeds, arguments.runs)
    sys.exit(not good)


if __name__ == "__main__":
    main()
