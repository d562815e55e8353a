"""`otel-paef guidelines`: what labels and notes have taught the judge."""

from typing import TYPE_CHECKING, Annotated

import typer

from otel_paef.cli.options import AsJson, ConfigFile, DataDir, settings_from
from otel_paef.common.errors import InputError

if TYPE_CHECKING:
    from otel_paef.config.loading import Settings


def guidelines(
    add: Annotated[str | None, typer.Option(metavar="TEXT", help="Add a guideline of your own.")] = None,
    edit: Annotated[tuple[str, str] | None, typer.Option(metavar="ID TEXT", help="Reword one.")] = None,
    remove: Annotated[str | None, typer.Option(metavar="ID", help="Remove one. Its label stays.")] = None,
    service: Annotated[str | None, typer.Option(metavar="NAME", help="Only this service.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent.")] = None,
    as_json: AsJson = False,
    as_yaml: Annotated[
        bool, typer.Option("--yaml", help="Print them as settings, for a job that has no history.")
    ] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """List or edit the guidelines that your labels have taught the judge.

    They go into its prompt for that agent. A running sidecar takes up a change within seconds.
    """
    if sum(each is not None for each in (add, edit, remove)) + as_yaml + as_json > 1:
        raise InputError("give only one of --add, --edit, --remove, --json and --yaml")
    settings = settings_from(config, serve={"data_dir": data_dir})
    if (add, edit, remove) == (None, None, None):
        _list(settings, service, agent, as_json, as_yaml)
        return

    from otel_paef.reports.terminal import agent_name
    from otel_paef.store import guideline_edits, opening

    with opening.opened(settings.history_location, to_change=True) as db:
        if add is not None:
            done, (whose, guideline) = "Added", guideline_edits.add(db, service, agent, add)
        elif edit is not None:
            done, (whose, guideline) = "Reworded", guideline_edits.reword(db, *edit)
        else:
            done, (whose, guideline) = "Removed", guideline_edits.remove(db, remove or "")
    typer.echo(f"{done} {guideline.id}, for {agent_name(*whose)}.")


def _list(settings: "Settings", service: str | None, name: str | None, as_json: bool, as_yaml: bool) -> None:
    import orjson
    import yaml

    from otel_paef.judge.teaching import configured
    from otel_paef.reports.teaching import as_settings, guidelines_json, print_guidelines, print_thresholds
    from otel_paef.reports.terminal import console
    from otel_paef.store import opening
    from otel_paef.store.guideline_edits import is_named, known_agents
    from otel_paef.store.teaching import all_guidelines, thresholds_in_use

    with opening.opened(settings.history_location) as db:
        stored = all_guidelines(db)
        agents = sorted(each for each in {*stored, *known_agents(db)} if is_named(each, service, name))
        thresholds = [each for each in thresholds_in_use(db) if each[:2] in agents]
    listed = {
        agent: its
        for agent in agents
        if (its := [*configured(agent, settings.judge), *stored.get(agent, ())])
    }
    if as_json:
        typer.echo(orjson.dumps(guidelines_json(listed), option=orjson.OPT_INDENT_2))
    elif as_yaml:
        typer.echo(yaml.safe_dump(as_settings(listed, thresholds), allow_unicode=True), nl=False)
    else:
        print_guidelines(console(), listed)
        print_thresholds(console(), thresholds)
