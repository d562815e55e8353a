"""Whether a group is new, ongoing, regressed, resolved or muted."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence, Set
from typing import NamedTuple

from otel_paef.common.times import DAY_NS
from otel_paef.measures.readings import Regression
from otel_paef.measures.shares import Share
from otel_paef.model.group import UNFINISHED, Group
from otel_paef.model.results import Agent
from otel_paef.store.census import Census, RunsBefore
from otel_paef.store.checked_runs import CheckScope
from otel_paef.store.report import LAST_NS, GroupState

RECENT_NS = DAY_NS
"""A group counts as new, or as regressed, for this long after it appeared or came back."""
RATE_FAILURES = 10
"""Whether a group has stopped is judged by the rate of this many of its latest failures."""


class Sightings(NamedTuple):
    """When a group was seen, and among which runs."""

    id: str
    group: Group
    former_id: str | None
    scope: CheckScope
    first_ns: int
    last_ns: int
    returned_ns: int | None
    latest: Sequence[int]
    """The times of its latest runs in the period, newest first."""


class GroupStates:
    """Gives the groups' states at the end of a period.

    `alerting` has the regressions that are up then, by group. A run that ended after `settled_ns` has not
    been silent for long enough to count as unfinished.
    """

    def __init__(
        self, census: Census, muted: Set[str], alerting: Mapping[str, Regression], settled_ns: int
    ) -> None:
        self._census, self._muted, self._alerting, self._settled_ns = census, muted, alerting, settled_ns

    def of(self, groups: Sequence[Sightings], fixed: Container[str]) -> list[GroupState]:
        """Each group's state.

        The `fixed` ones are resolved until they alert, whatever older releases still do.
        """
        times = defaultdict[Agent, set[int]](set)
        for seen in groups:
            for agent in seen.scope.agents:
                times[agent].update(self._moments(seen))
        before = self._census.runs_before(times)
        return [self._state(seen, before, seen.id in fixed) for seen in groups]

    def _moments(self, seen: Sightings) -> tuple[int, int, int]:
        """The start and the end of the stretch of its latest runs, and the end of what is known since."""
        end_ns = min(seen.latest[0] + 1, LAST_NS)
        return (
            seen.latest[-1],
            end_ns,
            max(end_ns, self._settled_ns) if seen.group.rule == UNFINISHED else LAST_NS,
        )

    def _state(self, seen: Sightings, before: RunsBefore, is_fixed: bool) -> GroupState:
        if seen.id in self._muted:
            return "muted"
        if regression := self._alerting.get(seen.id) or self._alerting.get(seen.former_id or ""):
            return "new" if regression.is_new and seen.returned_ns is None else "regressed"
        if is_fixed or not seen.latest:  # With no latest, none of its runs is stored any longer.
            return "resolved"
        start, end, known = (seen.scope.before(before, time_ns).runs for time_ns in self._moments(seen))
        # The stretch begins with a failure by construction, so that one is no evidence of the rate.
        lately = Share(len(seen.latest) - 1, end - start - 1) if seen.latest[1:] else Share(1, end)
        if lately.has_stopped(known - end):
            return "resolved"
        now = self._census.totals.end_ns or 0
        if seen.returned_ns is not None and 0 <= now - seen.returned_ns <= RECENT_NS:
            return "regressed"
        return "new" if now - seen.first_ns <= RECENT_NS else "ongoing"
