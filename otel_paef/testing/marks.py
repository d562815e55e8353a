"""Evaluates a test's spans as the sidecar would, and reads what it wrote on them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.core import stages
from otel_paef.model.finding import Finding
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation, ToolProfiles
from otel_paef.model.rule_audit import RuleOutcome
from otel_paef.otlp.records import LogRecord
from otel_paef.otlp.span import decode_span
from otel_paef.testing.spans import TRACE_ID, ScriptedSpan
from otel_paef.verdicts.settings import EvaluationSettings

KEY = b"test key"


class Marks:
    """What a user would find on the exported spans, as in `marks[span]["step.verdict"]`."""

    def __init__(self, result: stages.Result) -> None:
        self.result, self.evaluation = result, result.evaluation
        self.spans = [trace_pb2.Span.FromString(record.data) for record in result.spans]

    def __getitem__(self, span: ScriptedSpan) -> dict[str, Any]:
        exported = next(other for other in self.result.spans if other.span_id.hex() == span.id)
        written = decode_span(exported).attributes.items()
        return {key.removeprefix("paef."): value for key, value in written if key.startswith("paef.")}

    @property
    def verdict(self) -> str:
        """The run's verdict: `ok`, `recovered`, `failed` or `unknown`."""
        return self._run.verdict

    @property
    def fired(self) -> set[str]:
        """Your rules that found something, weak signals included."""
        return set(self._reasons(RuleOutcome.FIRED))

    @property
    def undecided(self) -> dict[str, str]:
        """Your rules that lacked something that they need, each with the reason."""
        return self._reasons(RuleOutcome.UNDECIDED)

    @property
    def errors(self) -> dict[str, str]:
        """Your rules that raised or were too slow, each with the reason."""
        return self._reasons(RuleOutcome.RAISED) | self._reasons(RuleOutcome.SLOW)

    def verdicts(self, *spans: ScriptedSpan) -> list[str]:
        return [self[span]["step.verdict"] for span in spans]

    def checks(self, span: ScriptedSpan) -> list[str]:
        return str(self[span].get("step.checks", "")).split(",")

    def sources(self, span: ScriptedSpan) -> set[str]:
        """The ids of the spans that this one depends on."""
        return set(self[span].get("step.depends_on", ()))

    @property
    def _run(self) -> Evaluation:
        if self.evaluation is None:
            raise ValueError("these spans hold no step of an agent")
        return self.evaluation

    def _reasons(self, outcome: RuleOutcome) -> dict[str, str]:
        results = audit.results if (audit := self._run.rule_audit) else ()
        return {result.rule: result.reason for result in results if result.outcome is outcome}


def evaluate(
    spans: Iterable[ScriptedSpan],
    config: Path | str | None = None,
    *,
    strict: bool = True,
    earlier_turns: Sequence[Iterable[ScriptedSpan]] = (),
    profiles: ToolProfiles | None = None,
    judged: Sequence[Finding] = (),
    chance: float | None = None,
    logs: Sequence[LogRecord] = (),
    **settings: Any,
) -> Marks:
    """Evaluates spans as the sidecar would.

    `config` is a settings file, and `settings` are further keys of its `evaluation` section.
    Unless `strict` is off, one of your rules that raises fails the test, where it would look quiet.
    `earlier_turns` are the spans of each earlier trace of the conversation.
    `judged` and `chance` stand for a judge's answer.
    """
    if config:
        from otel_paef.config.loading import load_settings

        chosen = load_settings(Path(config), evaluation=settings).evaluation
    else:
        chosen = EvaluationSettings(**settings)
    if chosen.own_rules:
        chosen.rulebook.guard.stay_in_process()
    context = stages.Context(chosen, KEY, profiles or {})
    turns = _left_by(earlier_turns, context)
    trace = stages.Trace(TRACE_ID, [span.record() for span in spans], logs, turns)
    judgement = Judgement(tuple(judged), chance, threshold=0.7) if judged or chance is not None else None
    marks = Marks(stages.conclude(trace, stages.inspect(trace, context), context, judgement))
    if strict and marks.evaluation and marks.errors:
        raise AssertionError("; ".join(f"rule {name}: {reason}" for name, reason in marks.errors.items()))
    return marks


def _left_by(earlier_turns: Sequence[Iterable[ScriptedSpan]], context: stages.Context) -> list[bytes]:
    left: list[bytes] = []
    for number, spans in enumerate(earlier_turns, 1):
        trace = stages.Trace(number.to_bytes(16), [span.record() for span in spans], turns=tuple(left))
        if (inspection := stages.inspect(trace, context)) and inspection.turn:
            left.append(inspection.turn)
    return left
