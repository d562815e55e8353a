"""Chooses the runs to judge, and prepares their questions. It is pure, so that a worker can do it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.judge import step_by_step, whole_run
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.steps import has_content
from otel_paef.judge.teaching import UNTAUGHT, Teaching, standard_for
from otel_paef.judge.triage import Admission, is_drawn
from otel_paef.judge.usage import RunStatus
from otel_paef.model.finding import SOUND, Finding
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation
from otel_paef.verdicts.inspection import Inspection

MOST_TURNS = 64
"""A longer conversation is read in stretches of this many turns."""


@dataclass(frozen=True, slots=True)
class Inquiry:
    """All that the judge is to be asked about one run, or about the turns of one conversation."""

    trace_ids: tuple[str, ...]
    questions: tuple[whole_run.RunQuestion] | list[step_by_step.StepQuestion]
    version: str

    @property
    def prompt_tokens(self) -> int:
        return sum(question.tokens for question in self.questions)

    @property
    def tokens(self) -> int:
        """The most that one judge's answers can cost."""
        return sum(question.tokens + question.reply_tokens for question in self.questions)

    def judgements(self, answers: Sequence[Sequence[Any]], settings: JudgeSettings) -> dict[str, Judgement]:
        """The judgements by trace id, from each question's usable answers.

        Empty unless most of the panel answered every question: with a step left out, a later step would take
        the blame for it.
        """
        if not all(is_majority(len(usable), settings) for usable in answers):
            return {}
        if isinstance(self.questions, tuple):
            found = whole_run.judgements(self.questions[0], answers[0], settings)
        else:
            found = [step_by_step.judgement(self.questions, answers, settings)]
        return {
            key: replace(each, version=self.version) for key, each in zip(self.trace_ids, found, strict=True)
        }


def is_majority(judges: int, settings: JudgeSettings) -> bool:
    return 2 * judges > len(settings.members)


def inquiry_about(
    turns: Sequence[StepGraph],
    settings: JudgeSettings,
    is_conversation: bool = False,
    teaching: Teaching = UNTAUGHT,
) -> Inquiry:
    """The inquiry about one run, or a conversation's turns in order. All have passed `why_not`."""
    trace_ids = tuple(turn.trace_id for turn in turns)
    standard = standard_for([(turn.service, turn.agent) for turn in turns], settings, teaching)
    if settings.grades_steps and not is_conversation:
        wanted = step_by_step.steps_to_grade(turns[0], settings)
        if len(wanted) <= settings.max_graded_steps:
            return Inquiry(
                trace_ids, step_by_step.questions(turns[0], wanted, settings, standard), standard.version
            )
    return Inquiry(
        trace_ids, (whole_run.question(turns, settings, standard, is_conversation),), standard.version
    )


def conversation_of(inspection: Inspection, evaluation: Evaluation, settings: JudgeSettings) -> str:
    """A digest that the turns which are read together share. Empty for a run that is read alone.

    Tests often share one session id, so each case is a conversation of its own.
    """
    if settings.grades_steps or not inspection.identity.conversation:
        return ""
    name = ascii((inspection.graph.service, inspection.identity.conversation, evaluation.case))
    return blake2b(name.encode(), digest_size=16).hexdigest()


def why_not(
    graph: StepGraph, conversation: str, findings: Sequence[Finding], settings: JudgeSettings
) -> RunStatus | None:
    """Why a run is not for the judge, if it is not. A turn is kept in case another one is a suspect."""
    if settings.runs == "sample" and not is_drawn(conversation or graph.trace_id, settings.sample_rate):
        return RunStatus.NOT_SELECTED
    if not (conversation or is_wanted(findings, settings)):
        return RunStatus.NOT_SELECTED
    if not (graph.has_content and any(map(has_content, graph.steps))):
        return RunStatus.NO_CONTENT
    if settings.grades_steps and not step_by_step.steps_to_grade(graph, settings):
        return RunStatus.NO_CONTENT
    return None


def is_wanted(findings: Sequence[Finding], settings: JudgeSettings) -> bool:
    """Whether a run with these findings is enough to have it, or its conversation, judged."""
    return settings.runs != "suspects" or any(finding.score < SOUND for finding in findings)


def as_admitted(judgement: Judgement, admission: Admission, settings: JudgeSettings) -> Judgement:
    """The judgement with what true rates need: how the run was chosen."""
    chance = admission.chance * (settings.sample_rate if settings.runs == "sample" else 1)
    return replace(
        judgement,
        inclusion=float(f"{chance:.6g}") if chance < 1 else None,
        for_risk=admission.for_priority,
        as_suspect=settings.runs == "suspects",
    )
