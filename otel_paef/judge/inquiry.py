"""Chooses the runs to judge, and prepares their questions. It is pure, so that a worker can do it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.judge import step_by_step, whole_run
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.steps import has_content
from otel_paef.judge.triage import is_drawn
from otel_paef.judge.usage import RunStatus
from otel_paef.model.finding import SOUND, Finding
from otel_paef.model.judgement import Judgement


@dataclass(frozen=True, slots=True)
class Inquiry:
    """All that the judge is to be asked about one run."""

    trace_id: str
    questions: tuple[whole_run.RunQuestion] | list[step_by_step.StepQuestion]
    risk: float | None = None

    @property
    def prompt_tokens(self) -> int:
        return sum(question.tokens for question in self.questions)

    @property
    def tokens(self) -> int:
        """The most that one judge's answers can cost."""
        return sum(question.tokens + question.reply_tokens for question in self.questions)

    def judgement(self, answers: Sequence[Sequence[Any]], settings: JudgeSettings) -> Judgement | None:
        """Takes each question's usable answers. None unless most of the panel answered every question.

        With a step left out, a later step would take the blame for it.
        """
        if not all(is_majority(len(usable), settings) for usable in answers):
            return None
        if isinstance(self.questions, tuple):
            return whole_run.judgement(self.questions[0], answers[0], settings)
        return step_by_step.judgement(self.questions, answers, settings)


def is_majority(judges: int, settings: JudgeSettings) -> bool:
    return 2 * judges > len(settings.members)


def prepare(
    graph: StepGraph, findings: Sequence[Finding], settings: JudgeSettings, risk: float | None = None
) -> Inquiry | RunStatus:
    """The run's inquiry, or why it has none."""
    if not is_selected(graph, findings, settings):
        return RunStatus.NOT_SELECTED
    if not (graph.has_content and any(map(has_content, graph.steps))):
        return RunStatus.NO_CONTENT
    if settings.grades_steps:
        wanted = step_by_step.steps_to_grade(graph, settings)
        if not wanted:
            return RunStatus.NO_CONTENT
        if len(wanted) <= settings.max_graded_steps:
            return Inquiry(graph.trace_id, step_by_step.questions(graph, wanted, settings), risk)
    return Inquiry(graph.trace_id, (whole_run.question(graph, settings),), risk)


def is_selected(graph: StepGraph, findings: Sequence[Finding], settings: JudgeSettings) -> bool:
    """Whether `judge.runs` takes in this run. The budget may still turn it away."""
    if settings.runs == "suspects":
        return any(finding.score < SOUND for finding in findings)
    if settings.runs == "sample":
        return is_drawn(graph.trace_id, settings.sample_rate)
    return True
