"""Replies that state what no step found, or that give up."""

from collections.abc import Iterator

from otel_paef.evaluation.finding import DOUBTFUL, FAULTY, ODD, Finding
from otel_paef.evaluation.grounding import Fact
from otel_paef.evaluation.scene import Scene
from otel_paef.evaluation.wording import gives_up
from otel_paef.vocabulary import Category

_MAX_RECORD_CHARS = 4000


def ungrounded_answer(scene: Scene) -> Iterator[Finding]:
    """Strong only where the agent reports on records. After a search it may also draw on what it knows."""
    results = [call.result for call in scene.calls.all if call.result]
    if not results:
        return
    reports_records = all(len(result) <= _MAX_RECORD_CHARS for result in results)
    for step, unsourced in scene.unsourced.items():
        facts = {found.fact for found in unsourced if found.call is None}
        if not facts:
            continue
        is_strong = reports_records and (Fact.IDENTIFIER in facts or (len(facts) > 1))
        stated = " and ".join(fact for fact in Fact if fact in facts)
        yield Finding(
            step.span_id,
            "ungrounded_answer",
            FAULTY if is_strong else ODD if facts == {Fact.NUMBER} else DOUBTFUL,
            Category.FABRICATION,
            f"The reply states {stated} found in no result and no message.",
            decisive=scene.is_in_last_turn(step),
        )


def gave_up(scene: Scene) -> Iterator[Finding]:
    answer = scene.graph.answer
    if answer and answer.output and not scene.open_gap(answer) and gives_up(answer.output):
        evidence = "The reply says that the task could not be done."
        yield Finding(answer.span_id, "gave_up", DOUBTFUL, Category.LOOP_EXIT, evidence)
