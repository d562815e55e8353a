"""Works out which checks looked at a run, since a rate is over those runs only."""

from dataclasses import replace
from functools import lru_cache

from otel_paef.common.hashing import keyed_hash
from otel_paef.model.checks import write_checks
from otel_paef.model.finding import JUDGE
from otel_paef.model.judgement import Judgement
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.rules.workflows import WORKFLOW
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


def rule_versions(settings: EvaluationSettings) -> tuple[tuple[str, str], ...]:
    """The rules that are turned on, each with a hash of the settings that bear on it."""
    tuning = sorted(settings.thresholds.items()), settings.control_flow_errors, sorted(settings.tools.items())
    shared = _hash(tuning) if any(tuning) else ""
    versions = {rule.name: shared for rule in BUILT_IN_RULES if rule.name not in settings.disabled_checks}
    for rule in settings.own_rules:
        if declared := settings.rules.get(rule.name):
            versions[rule.name] = _hash(replace(declared, title=None))
        elif rule.name == WORKFLOW:
            versions[rule.name] = _hash(settings.workflows)
        else:
            path = getattr(rule.find, "__globals__", {}).get("__file__")
            versions[rule.name] = _hash(
                [f.source for f in settings.rulebook.python_rules.files if str(f.path) == path]
            )
    return tuple(versions.items())


def _hash(definition: object) -> str:
    return keyed_hash(b"", repr(definition))[:6]
