"""Draws the demo's runs. Every status and verdict is read from the exported spans."""

import json
from collections.abc import Sequence

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from otel_paef.demo.run import Played
from otel_paef.reports.terminal import STYLES, print_indented

WIDTH = 80


def show_opening(console: Console) -> None:
    opening = (
        "A scripted support agent answers four customers. The OpenTelemetry SDK sends its "
        "spans through an otel-paef sidecar on this machine. Each step below shows the span's own "
        "status, then the verdict that the sidecar added.\n"
    )
    print_indented(console, Text(opening), 0)


def show_runs(console: Console, runs: Sequence[Played]) -> None:
    for number, run in enumerate(runs, 1):
        verdict = next(
            filter(None, (_texts(span).get("paef.trace.verdict") for span in run.spans)), "unknown"
        )
        title = f"{number}. {run.scenario.title} "
        rule = ("-" if console.options.ascii_only else "─") * (console.width - len(title) - len(verdict) - 1)
        console.print(Text.assemble((title, "bold"), (rule, "dim"), " ", (verdict.upper(), STYLES[verdict])))
        print_indented(console, _table(run), indent=3)
        console.print()


def _table(run: Played) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, min_width=len("ERROR"))
    table.add_column(no_wrap=True, min_width=len("root cause"))
    table.add_column(no_wrap=True, style="dim")
    table.add_column(overflow="fold")
    table.add_row(Text("span", "dim"), Text("verdict", "dim"), "user", Text(run.scenario.question))
    for span in run.spans:
        texts = _texts(span)
        if verdict := texts.get("paef.step.verdict"):
            status = (
                Text("ERROR", "red") if span.status.code == Status.STATUS_CODE_ERROR else Text("ok", "green")
            )
            actor, action = _describe(span, texts)
            lines = [Text(action)]
            if verdict == "root_cause":
                lines.append(Text(texts.get("paef.failure.evidence", ""), "red"))
            table.add_row(status, Text(verdict.replace("_", " "), STYLES[verdict]), actor, Group(*lines))
    return table


def _describe(span: Span, texts: dict[str, str]) -> tuple[str, str]:
    if "gen_ai.tool.name" in texts:
        return "tool", texts.get("gen_ai.tool.call.result") or f"{texts['error.type']}: {span.status.message}"
    part = json.loads(texts["gen_ai.output.messages"])[0]["parts"][0]
    if part["type"] == "text":
        return "model", part["content"]
    return "model", f"{part['name']}({', '.join(map(json.dumps, part['arguments'].values()))})"


def _texts(span: Span) -> dict[str, str]:
    return {attribute.key: attribute.value.string_value for attribute in span.attributes}


def show_traffic_opening(console: Console) -> None:
    console.print("Three days of the same shop", style="bold")
    story = (
        "Release 1.5.0 makes the agent invent order ids, and 1.5.1 mends it. Then the shop turns on a judge, "
        "which names a problem that no rule sees, and says why. Here the judge is a script, not a model. "
        "Sending the runs now…\n"
    )
    print_indented(console, Text(story), 3)


def show_next_steps(console: Console, *, offer_ui: bool) -> None:
    if offer_ui:
        console.print("Next, find a bad release in three days of runs, in your browser", style="bold")
        console.print("      otel-paef demo --ui\n", style="cyan")
    console.print("Now with your own agent", style="bold")
    for step, command in (
        (
            "Start the sidecar, with your tracing backend's OTLP address:",
            "otel-paef serve --export http://BACKEND:4318",
        ),
        (
            "Point the agent at the sidecar (port 4317 for gRPC):",
            "export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318",
        ),
        ("See what broke, and in which release:", "otel-paef ui"),
        ("Or search your backend for:", "paef.step.verdict=root_cause"),
        ("Or start from a saved trace, such as a Jaeger download:", "otel-paef analyze trace.json"),
        (
            "Most real failures need a model to read the run. Add to serve or analyze:",
            "--judge-url URL --judge-model NAME",
        ),
    ):
        console.print(f"   {step}")
        console.print(f"      {command}", style="cyan", soft_wrap=True)
