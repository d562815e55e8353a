"""What the watch for regressions needs to know of a run."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from otel_paef.model.checks import read_checks, write_checks
from otel_paef.model.digest import Digest
from otel_paef.model.finding import JUDGE
from otel_paef.model.group import UNFINISHED

MAX_NAME = 256
EVERY_RUN = "(every-run)@"
"""Stands in for the check of a group that has no rule, such as that of unfinished runs."""


class GroupFailure(NamedTuple):
    """A run's place in one group."""

    title: str
    check: str = EVERY_RUN
    """The check that found it, as `name@version`. Empty if the run is no part of a fair sample for it."""
    former_id: str = ""
    comes_late: bool = False
    """It is known only once the run has been silent for a while."""
    remedy: str = ""


class Occasion(NamedTuple):
    """One run."""

    time_ns: int
    trace_id: str
    sender: str
    """The user, or failing that the conversation or the trace."""
    release: str = ""
    model: str = ""
    failures: Mapping[str, GroupFailure] = {}
    """By group."""
    checks: tuple[str, ...] = (EVERY_RUN,)
    """The rules that looked at it, and apart from them the judge, whose answer may come later."""


def occasions_of(digest: Digest) -> tuple[Occasion, Occasion]:
    """The run as its agent's, and as its service's."""
    run = digest.run
    # Among all judged runs, a rate would follow the judge's budget.
    checks = _apart(digest.checks, run.judged_as_suspect or not run.judged_for_risk)
    versions, failures, unfinished = read_checks(digest.checks), {}, {}
    for key, group in digest.counted_groups.items():
        check = f"{group.rule}@{versions[group.rule]}" if group.rule in versions else EVERY_RUN
        if group.rule == JUDGE and check not in checks[1:]:
            check = ""
        if group.rule == UNFINISHED:
            unfinished[key] = GroupFailure(group.title, comes_late=True)
        else:
            failures[key] = GroupFailure(group.title, check, group.former_id, remedy=group.remedy)
    sender = run.user or run.conversation or run.trace_id
    release, model = (run.release or "")[:MAX_NAME], digest.model[:MAX_NAME]
    about = run.end_ns, run.trace_id, sender, release, model
    return Occasion(*about, failures, checks), Occasion(*about, unfinished)


@lru_cache(maxsize=1024)
def _apart(checks: str, is_fair: bool) -> tuple[str, ...]:
    versions = dict(read_checks(checks))
    judge = versions.pop(JUDGE, None)
    rules = f"{write_checks(versions)} {EVERY_RUN}"
    return (rules, f"{JUDGE}@{judge}") if is_fair and judge is not None else (rules,)
