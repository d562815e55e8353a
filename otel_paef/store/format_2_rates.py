"""Reads the groups' rates from an agent's monitor of history format 2, which counted runs by their order."""

from typing import Any

from pydantic import TypeAdapter

from otel_paef.measures.occasions import EVERY_RUN
from otel_paef.measures.regressions import RegressionWatch
from otel_paef.measures.rises import Episode, GroupRate
from otel_paef.measures.shares import Share
from otel_paef.measures.timeline import Traffic
from otel_paef.model.finding import JUDGE

MARK = '"judged_regressions":{"runs":'
"""Only a monitor of format 2 has this in its JSON."""


def read_rates(monitor: dict[str, Any]) -> RegressionWatch:
    """Reads the rates, with each baseline, each alert that is up, and the counts behind the metrics."""
    of_all, episodes = monitor["regressions"], TypeAdapter(Episode)
    rates = {}
    for check, watch in ((EVERY_RUN, of_all), (f"{JUDGE}@", monitor["judged_regressions"])):
        for group, old in watch["groups"].items():
            baseline = Share(old["failed"], watch["runs"] - old["origin"])
            episode = old["episode"] and episodes.validate_python(old["episode"] | {"announced": True})
            rates[group] = GroupRate(group, check, carried=baseline, is_inherited=True, episode=episode)
    return RegressionWatch(
        releases={name: _variant(old) for name, old in of_all["releases"].items()},
        models={name: _variant(old) for name, old in of_all["models"].items()},
        rates={rate.key: rate for rate in rates.values()},
        inherited_runs=of_all["runs"] - of_all["known_since"],
    )


def _variant(old: dict[str, Any]) -> Traffic:
    """The runs of one release or model.

    A time before all others marks it as one whose beginning is not known.
    """
    variant = Traffic(first_ns=-1, runs_seen=old["runs"])
    variant.failures_seen.update(old["failed"])
    return variant
