"""Tells the operator, by metric and log, when the user's own rules fire or cannot do their job."""

import logging
from collections.abc import Iterator

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.annotation.metrics import Sample
from otel_paef.common.notices import Notices
from otel_paef.model.results import Evaluation
from otel_paef.model.rule_audit import RuleOutcome
from otel_paef.rules.own.tally import RuleTally, describe_trouble, is_trouble
from otel_paef.sidecar.telemetry import sample
from otel_paef.verdicts.settings import EvaluationSettings

log = logging.getLogger(__name__)

_QUIET_SECONDS = 600
_RUNS_BEFORE_DOUBT = 100
"""A name that resembles none that was seen may belong to a rare agent, so it gets this long to show up."""


class RuleWatch:
    def __init__(self, settings: EvaluationSettings) -> None:
        self._tally = RuleTally(settings.rulebook, settings.disabled_checks)
        self._notices = Notices(log, _QUIET_SECONDS)
        self._next_review = 1

    def add(self, run: Evaluation) -> None:
        if run.rule_audit is None:
            return
        self._tally.add(run)
        for result in filter(is_trouble, run.rule_audit.results):
            self._notices.warning(result[:2], "%s", describe_trouble(result, f"trace {run.trace_id}"))
        if self._tally.runs == self._next_review:
            self._next_review *= 10
            for name in self._tally.unseen:
                if self._tally.runs >= _RUNS_BEFORE_DOUBT or self._tally.lookalike(name):
                    self._notices.warning(name, "%s", self._tally.describe_unseen(name))

    def close(self) -> None:
        for name in self._tally.unseen if self._tally.runs else ():
            self._notices.warning(name, "%s", self._tally.describe_unseen(name))

    def samples(self) -> Iterator[Sample]:
        tally = self._tally
        for rule in tally.rules:
            for outcome in RuleOutcome:
                yield sample(metrics.RULE_RUNS, tally.outcomes[rule, outcome], rule, outcome)
        for name in tally.names:
            yield sample(metrics.RULE_UNSEEN, int(name in tally.unseen), *name)
