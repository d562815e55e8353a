"""`otel-paef learn`: fits the risk to labelled traces."""

import json
from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.calibrate import LabelledFiles, LabelsFile
from otel_paef.cli.options import AsJson, ConfigFile, DataDir, settings_from
from otel_paef.cli.targets import check_targets
from otel_paef.common.text import printable


def learn(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="MODEL", show_default=False, help="Write the model here."),
    ],
    files: LabelledFiles = None,
    labels: LabelsFile = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Learn from your labelled traces which runs are worth a look.

    Give the model to `analyze` or `serve` with --risk-model. It takes about 100 labelled runs of an agent.
    With too little to learn from, it says so and writes a model that gives no risk.
    """
    settings = settings_from(config, serve={"data_dir": data_dir})
    check_targets([output], [*(files or ()), labels, config])

    from otel_paef.calibration.risk_examples import read_examples
    from otel_paef.calibration.stored import examples_in_history, labels_from
    from otel_paef.cli.progress import progress_bar
    from otel_paef.reports import terminal
    from otel_paef.reports.risk import print_risk_models, risk_json
    from otel_paef.risk import learning
    from otel_paef.risk.model_file import write_model

    if files:
        with progress_bar() as progress:
            examples, warnings = read_examples(
                files, labels_from(settings, labels, data_dir), settings, progress
            )
    else:
        examples, warnings = examples_in_history(
            settings, labels_from(settings, labels, data_dir) if labels else {}
        )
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
