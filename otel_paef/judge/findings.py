"""Grades from one or more judges become findings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.facts.tool_names import changes_things
from otel_paef.judge.question import Grade, Grades, Question
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.finding import DOUBTFUL, JUDGE, Finding, Impact
from otel_paef.model.step import Kind, Step
from otel_paef.model.taxonomy import TAXONOMY
from otel_paef.model.vocabulary import Category

_REASONING_BYTES = 255


def findings_from(
    question: Question, answers: Sequence[Grades], settings: JudgeSettings
) -> Iterator[Finding]:
    def step_score(grade: Grade) -> float:
        return fmean(grade.scores.values()) if settings.step_score == "mean" else min(grade.scores.values())

    for step_type in question.rubrics:
        grades = sorted((answer[step_type] for answer in answers), key=step_score)
        scores = [step_score(grade) for grade in grades]
        score = {"median": median(scores), "mean": fmean(scores), "min": scores[0]}[settings.combine]
        harshest = grades[0]
        named = Counter(grade.category for grade in grades if grade.category is not Category.UNCLASSIFIED)
        category = max(named, key=named.__getitem__, default=Category.UNCLASSIFIED)

        who = "The judge" if len(grades) == 1 else f"A panel of {len(grades)} judges"
        weakest = min(harshest.scores, key=harshest.scores.__getitem__).replace("_", " ")
        evidence = f"{who} scored this {step_type} step {score:.3g} of 5, lowest on {weakest}"
        if named:
            description = TAXONOMY[category].description
            evidence += f": {description[0].lower()}{description[1:-1]}"
        yield Finding(
            question.span_id,
            JUDGE,
            float(score),
            category,
            f"{evidence}.",
            scored_as=step_type,
            # A wasteful route still arrives.
            impact=Impact.STEP if category is Category.SUBOPTIMAL_SEQUENCE else Impact.ATTEMPT,
            reasoning=harshest.reasoning or None,
        )


def allow_for_retries(graph: StepGraph, findings: Sequence[Finding]) -> list[Finding]:
    """The judge never sees what came next. A poor lookup that the agent repeats soundly fails no run.

    It is still the root cause of any serious failure that follows from it.
    """
    lowest: dict[Step, float] = {}
    for finding in findings:
        step = graph.step(finding.span_id)
        lowest[step] = min(finding.score, lowest.get(step, finding.score))

    def attempts(step: Step) -> list[tuple[tuple[str, str], Kind, str]]:
        names = [step.name] if step.kind is Kind.TOOL else [call.name for call in step.calls]
        return [(step.thread, step.kind, name) for name in names]

    last_sound: dict[tuple[tuple[str, str], Kind, str], int] = {}
    for step in sorted(lowest, key=lambda step: step.start_ns):
        if lowest[step] >= DOUBTFUL:
            last_sound |= dict.fromkeys(attempts(step), step.start_ns)
    retried = {
        step.span_id
        for step in lowest
        if (made := attempts(step))
        and all(last_sound.get(each, -1) >= step.end_ns and not changes_things(each[2]) for each in made)
    }
    return [replace(found, impact=Impact.STEP) if found.span_id in retried else found for found in findings]


def kept(grades: Grades, settings: JudgeSettings) -> Grades:
    """The judge's words may quote content. They go no further, not even into the cache, unless asked for."""
    limit = _REASONING_BYTES if settings.export_reasoning else 0
    return {
        step_type: grade._replace(reasoning=grade.reasoning.encode()[:limit].decode(errors="ignore"))
        for step_type, grade in grades.items()
    }
