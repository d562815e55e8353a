"""Replies that state what no step found, or that give up."""

import re
from collections.abc import Iterator

from otel_paef.facts.grounding import Fact, is_fabricated
from otel_paef.facts.run_facts import RunFacts
from otel_paef.facts.wording import gives_up
from otel_paef.model.finding import DOUBTFUL, FAULTY, ODD, Finding
from otel_paef.model.step import Kind
from otel_paef.model.vocabulary import Category
from otel_paef.rules.report import report

_MAX_RECORD_CHARS = 4000
_CLOSING_CHARS = 200
_LONG_RUN = 15
_WRITTEN_CALL = re.compile(r'\s*(?:<\S{1,20}>\s*)?\{\s*"name":\s*"([^"]+)",\s*"(?:arguments|parameters)":')


def ungrounded_answer(facts: RunFacts) -> Iterator[Finding]:
    """Strong only where the agent reports on records. After a search it may also draw on what it knows."""
    results = [call.result for call in facts.calls.all if call.result]
    if not results:
        return
    reports_records = all(len(result) <= _MAX_RECORD_CHARS for result in results)
    for step, unsourced in facts.unsourced.items():
        kinds = {found.fact for found in unsourced if found.call is None}
        if not kinds:
            continue
        is_strong = reports_records and is_fabricated(kinds) and not facts.wants_fiction
        stated = " and ".join(fact for fact in Fact if fact in kinds)
        yield report(
            step.span_id,
            "ungrounded_answer",
            FAULTY if is_strong else DOUBTFUL if reports_records and kinds != {Fact.NUMBER} else ODD,
            Category.FABRICATION,
            f"The reply states {stated} found in no result and no message.",
            decisive=facts.bears_on_outcome(step),
        )


def gave_up(facts: RunFacts) -> Iterator[Finding]:
    """After a failed tool, saying so is the right reply. So is asking the user for more."""
    answer = facts.graph.answer
    if answer and answer.output and facts.work and not facts.open_gap(answer) and gives_up(answer.output):
        score = DOUBTFUL if "?" in answer.output[-_CLOSING_CHARS:] else FAULTY
        evidence = "The reply says that the task could not be done."
        yield report(answer.span_id, "gave_up", score, Category.LOOP_EXIT, evidence)


def call_as_text(facts: RunFacts) -> Iterator[Finding]:
    """The model wrote a call in a form that its server did not know, and the user got it as the reply."""
    answer = facts.graph.answer
    if answer and answer.output and answer.tools and not answer.replies:
        written = _WRITTEN_CALL.match(answer.output)
        if written and written[1] in answer.tools:
            evidence = "The reply is a tool call written as text, which nothing ran."
            yield report(answer.span_id, "call_as_text", FAULTY, Category.TOOL_OMISSION, evidence)


def no_answer(facts: RunFacts) -> Iterator[Finding]:
    """A long run stops on the result of an ordinary tool, as when a harness cuts it off."""
    graph = facts.graph
    last = graph.steps[-1]
    if last.kind is not Kind.TOOL or graph.answer or not graph.complete or last.interrupted:
        return
    call = facts.calls.by_step[last][0]
    # A tool whose result ends a run, such as a hand-off, has never been followed by a model call.
    is_ordinary = any(other.name == call.name and other.reader for other in facts.calls.all)
    if call.asker and is_ordinary and graph.iterations[last] >= _LONG_RUN:
        evidence = f"The run ends after {graph.iterations[last] + 1} passes, in the middle of its work."
        yield report(call.asker.span_id, "no_answer", FAULTY, Category.LOOP_EXIT, evidence)
