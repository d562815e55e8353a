"""`otel-paef learn`: fits the risk to labelled traces."""

import json
from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.options import AsJson, ConfigFile, TraceFiles, settings_from
from otel_paef.cli.targets import check_targets
from otel_paef.common.text import printable


def learn(
    files: TraceFiles,
    labels: Annotated[
        Path,
        typer.Option(metavar="FILE", show_default=False, help="JSON lines or CSV with trace_id and failed."),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="MODEL", show_default=False, help="Write the model here."),
    ],
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Learn from your labelled traces which runs are worth a look.

    Give the model to `analyze` or `serve` with --risk-model. It takes about 100 labelled runs of an agent.
    With too little to learn from, it says so and writes a model that gives no risk.
    """
    settings = settings_from(config)
    check_targets([output], [*files, labels, config])

    from otel_paef.calibration.risk_examples import read_examples
    from otel_paef.cli.progress import progress_bar
    from otel_paef.reports import terminal
    from otel_paef.reports.risk import print_risk_models, risk_json
    from otel_paef.risk import learning
    from otel_paef.risk.model_file import write_model

    with progress_bar() as progress:
        examples, warnings = read_examples(files, labels, settings, progress)
    model = learning.learn(examples)
    write_model(output, model)
    for warning in warnings:
        terminal.console(stderr=True).print(printable(warning), style="yellow", soft_wrap=True)
    if as_json:
        typer.echo(json.dumps({"risk": risk_json([model])}))
        return
    console, name = terminal.console(), printable(str(output))
    print_risk_models(console, [model])
    if all(agent.withheld for agent in model.agents):
        console.print(f"\nThere is too little to learn from, so {name} gives no risk.", soft_wrap=True)
    else:
        console.print(f"\nNext: otel-paef analyze FILE --risk-model {name}", soft_wrap=True)
