"""Replies that state what no step found, or that give up."""

import re
from collections.abc import Iterator

from otel_paef.dialects.step import Kind
from otel_paef.evaluation.finding import DOUBTFUL, FAULTY, ODD, Finding
from otel_paef.evaluation.grounding import Fact, is_fabricated
from otel_paef.evaluation.scene import Scene
from otel_paef.evaluation.wording import gives_up
from otel_paef.vocabulary import Category

_MAX_RECORD_CHARS = 4000
_CLOSING_CHARS = 200
_LONG_RUN = 15
_WRITTEN_CALL = re.compile(r'\s*(?:<\S{1,20}>\s*)?\{\s*"name":\s*"([^"]+)",\s*"(?:arguments|parameters)":')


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
        is_strong = reports_records and is_fabricated(facts) and not scene.wants_fiction
        stated = " and ".join(fact for fact in Fact if fact in facts)
        yield Finding(
            step.span_id,
            "ungrounded_answer",
            FAULTY if is_strong else DOUBTFUL if reports_records and facts != {Fact.NUMBER} else ODD,
            Category.FABRICATION,
            f"The reply states {stated} found in no result and no message.",
            decisive=scene.bears_on_outcome(step),
        )


def gave_up(scene: Scene) -> Iterator[Finding]:
    """After a failed tool, saying so is the right reply. So is asking the user for more."""
    answer = scene.graph.answer
    if answer and answer.output and scene.work and not scene.open_gap(answer) and gives_up(answer.output):
        score = DOUBTFUL if "?" in answer.output[-_CLOSING_CHARS:] else FAULTY
        evidence = "The reply says that the task could not be done."
        yield Finding(answer.span_id, "gave_up", score, Category.LOOP_EXIT, evidence)


def call_as_text(scene: Scene) -> Iterator[Finding]:
    """The model wrote a call in a form that its server did not know, and the user got it as the reply."""
    answer = scene.graph.answer
    if answer and answer.output and answer.tools and not answer.replies:
        written = _WRITTEN_CALL.match(answer.output)
        if written and written[1] in answer.tools:
            evidence = "The reply is a tool call written as text, which nothing ran."
            yield Finding(answer.span_id, "call_as_text", FAULTY, Category.TOOL_OMISSION, evidence)


def no_answer(scene: Scene) -> Iterator[Finding]:
    """A long run stops on the result of an ordinary tool, as when a harness cuts it off."""
    graph = scene.graph
    last = graph.steps[-1]
    if last.kind is not Kind.TOOL or graph.answer or not graph.complete or last.interrupted:
        return
    call = scene.calls.by_step[last][0]
    # A tool whose result ends a run, such as a hand-off, has never been followed by a model call.
    is_ordinary = any(other.name == call.name and other.reader for other in scene.calls.all)
    if call.asker and is_ordinary and graph.iterations[last] >= _LONG_RUN:
        evidence = f"The run ends after {graph.iterations[last] + 1} passes, in the middle of its work."
        yield Finding(call.asker.span_id, "no_answer", FAULTY, Category.LOOP_EXIT, evidence)
