"""`otel-paef report` and `otel-paef relearn`: what a sidecar has seen, and starting afresh."""

from typing import Annotated

import typer

from otel_paef.cli.options import AsJson, ConfigFile, DataDir, HtmlFile, Since, TraceUrl, Until, settings_from
from otel_paef.cli.targets import check_targets
from otel_paef.common.errors import InputError
from otel_paef.common.text import printable

HTML_RUNS = 2000


def report(
    data_dir: DataDir = None,
    html: HtmlFile = None,
    as_json: AsJson = False,
    since: Since = None,
    until: Until = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="Compare failure rates by release, model or an attribute in history.dimensions.",
        ),
    ] = None,
    service: Annotated[str | None, typer.Option(metavar="NAME", help="Only this service.")] = None,
    every_measure: Annotated[
        bool, typer.Option("--measures", help="Show every measure, also those with nothing to report.")
    ] = False,
    trace_url: TraceUrl = None,
    config: ConfigFile = None,
) -> None:
    """Show what a sidecar has seen: what broke, since when and in which release, then PAEF's dimensions.

    The sidecar may be running or stopped.
    """
    from otel_paef.store.parsing import parse_period

    period = parse_period(since, until, "--")
    settings = settings_from(config, serve={"data_dir": data_dir})

    import orjson

    from otel_paef.reports.cohorts import comparison_json, print_comparison
    from otel_paef.reports.groups_terminal import print_totals
    from otel_paef.reports.history_json import report_json
    from otel_paef.reports.history_terminal import print_report
    from otel_paef.reports.risk import print_risk_models
    from otel_paef.reports.terminal import console
    from otel_paef.store.history import open_history
    from otel_paef.store.risk_models import models_at

    folder = settings.serve.data_dir
    data_files = [
        *folder.glob("*.sqlite*"),
        *folder.glob("*.db*"),
        *folder.glob("risk-*"),
        folder / "hash.key",
    ]
    check_targets([html], [*data_files, config])
    with open_history(
        settings.history_location, settings.evaluation.muted_groups, settings.prices
    ) as history:
        if service is not None and service not in history.names()["service"]:
            raise InputError(f"no stored run is of the service {printable(service, 100)}")
        narrowed, notes = history.of_service(service), history.sidecar_notes()
        comparison = None if by is None else narrowed.compare(by, period)
        if html:
            found = narrowed.page_report(settings.measures, period, HTML_RUNS, saved=True)
        else:
            found = narrowed.report(settings.measures, period)
    try:
        models = models_at(settings.history_location)
    except InputError as error:
        typer.echo(f"The risk is left out: {printable(str(error))}", err=True)
        models = []
    if as_json:
        compared = {"by": comparison_json(comparison)} if comparison else {}
        typer.echo(orjson.dumps(report_json(found, models) | compared, option=orjson.OPT_INDENT_2))
    elif comparison and found.runs:
        print_totals(console(), found.totals)
        print_comparison(console(), comparison)
    else:
        print_report(console(), found, every_measure=every_measure)
        print_risk_models(console(), models)
    if html:
        from otel_paef.reports.html.page import write_report

        trace_url = trace_url or notes.trace_url
        write_report(html, found, source=settings.history_name, trace_url=trace_url, risk_models=models)
        typer.echo(f"Wrote {printable(str(html))}", err=True)


def relearn(
    service: Annotated[str | None, typer.Option(metavar="NAME", help="Only this service.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent.")] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every service, agent and tool.")] = False,
    new_key: Annotated[
        bool,
        typer.Option("--new-key", help="Make this hash_key the only one that a shared history accepts."),
    ] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Accept a deliberate change: forget baselines and tool profiles, and clear their alerts.

    Stored runs and outcomes stay. The sidecar may be running or stopped.
    """
    if not new_key and everything == bool(service or agent or tool):
        raise InputError("choose what to relearn with --service, --agent or --tool, or else give --all")
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.store.editor import edit_history

    if new_key:
        if not (settings.history.url and (key := settings.key())):
            raise InputError("--new-key needs history.url, and the new key as hash_key (PAEF_HASH_KEY)")
        with edit_history(settings.history_location) as editor:
            editor.admit_key(key)
        typer.echo("Now restart every replica with the new key. Baselines then start afresh.")
        return
    with edit_history(settings.history_location) as editor:
        subjects = editor.relearn(service, agent, tool)
    if not subjects:
        raise InputError("nothing has been learned under those names; `otel-paef report` lists the names")
    for subject in subjects:
        typer.echo(f"Relearning {printable(str(subject))}")
