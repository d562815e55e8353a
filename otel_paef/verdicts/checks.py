"""Works out which checks looked at a run, since a rate is over those runs only."""

from functools import lru_cache

from otel_paef.model.checks import write_checks
from otel_paef.model.finding import JUDGE
from otel_paef.model.judgement import Judgement
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.settings import EvaluationSettings

_NEED_CONTENT = frozenset((
    "invented_argument", "false_test_claim", "built_on_failure", "swapped_results", "stuck_loop",
    "duplicate_change", "wrong_target", "unperformed_action", "skipped_plan", "ignored_report",
    "false_citation", "ungrounded_answer", "call_as_text", "lost_result", "degenerate_reply",
))  # fmt: skip
"""The built-in rules that are blind in a run with no prompts, arguments or results."""


def checks_of(inspection: Inspection, settings: EvaluationSettings, judgement: Judgement | None) -> str:
    blind = frozenset(inspection.rule_errors)
    if not inspection.graph.has_content:
        blind |= _NEED_CONTENT.difference(finding.rule for finding in inspection.findings)
    return _written(settings.check_versions, blind, judgement.version if judgement else None)


@lru_cache(maxsize=256)
def _written(rules: tuple[tuple[str, str], ...], blind: frozenset[str], judge: str | None) -> str:
    versions = {name: version for name, version in rules if name not in blind}
    return write_checks(versions if judge is None else versions | {JUDGE: judge})
