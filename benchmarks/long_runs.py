"""Cuts recorded runs at every place, and compares what a backend learns with what the whole run gives.

    python benchmarks/long_runs.py [--no-hold] [--misses] [FILE_OR_FOLDER...]

Spans arrive in the order in which they ended, and log records with their spans. Each run is cut once at
every place between two spans, and then at all of those places at once: by age, and by silence. Last, each
run that fails at a tool is evaluated without that tool's spans, as by a replica that did not get them.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_paef.annotation.verdict_spans import VERDICT_SPAN
from otel_paef.core import stages
from otel_paef.core.revisions import Moment, revise
from otel_paef.core.run_state import RunState, Silence
from otel_paef.model.results import ToolKey
from otel_paef.model.vocabulary import StepType, StepVerdict, TraceVerdict
from otel_paef.otlp.records import PARENT_IS_REMOTE, SpanRecord
from otel_paef.otlp.span import decode_span
from otel_paef.otlp.trace_store import StoredTrace, TraceStore
from otel_paef.verdicts.settings import EvaluationSettings

RECORDINGS = Path(__file__).parents[1] / "tests" / "fixtures" / "captures"
CONTEXT = stages.Context(EvaluationSettings(), b"benchmark")


class Marks(NamedTuple):
    verdict: str
    """The last that was sent."""
    root_causes: frozenset[tuple[str, str]]
    """Each step that was ever called a `root_cause`, with its group."""


def marks_of(sent: Sequence[SpanRecord]) -> Marks:
    verdict, causes = "unknown", set()
    for span in map(decode_span, sent):
        verdict = span.attributes.get("paef.trace.verdict", verdict)
        if span.attributes.get("paef.step.verdict") == "root_cause":
            step = span.parent_id if span.name == VERDICT_SPAN else span.span_id
            causes.add((step, span.attributes["paef.failure.group"]))
    return Marks(verdict, frozenset(causes))


def when_cut(
    trace: StoredTrace, cuts: Sequence[int], silence: Silence = Silence.NONE, holds: bool = True
) -> list[SpanRecord]:
    """The spans that a backend gets. `cuts` are indexes into the trace's spans."""
    sent: list[SpanRecord] = []
    state, first = RunState(), 0
    for start, end in pairwise((0, *cuts, len(trace.spans))):
        spans = trace.spans[first:end]
        ids = {span.span_id for span in spans}
        logs = [log for log in trace.logs if log.span_id in ids]
        has_top = any(not span.parent_id or span.flags & PARENT_IS_REMOTE for span in spans)
        moment = Moment(
            silence if end < len(trace.spans) else Silence.QUIET, start - first, has_top, not holds
        )
        is_fragment = state.lacks_spans or (moment.is_last and moment.silence is Silence.NONE)
        so_far = stages.Trace(trace.trace_id, spans, logs, is_fragment=is_fragment)
        revision = revise(so_far, stages.inspect(so_far, CONTEXT), CONTEXT, state, moment)
        sent += revision.spans
        state, first = (revision.state, first) if revision.wait else (revision.afterwards, end)
    return sent


def as_they_ended(trace: StoredTrace) -> StoredTrace:
    """A child comes before its parent, whatever their clocks say."""
    ends = {span.span_id: (Span.FromString(span.data).end_time_unix_nano, 0) for span in trace.spans}
    for _ in trace.spans:
        late = [s for s in trace.spans if s.parent_id in ends and ends[s.parent_id] <= ends[s.span_id]]
        if not late:
            break
        ends |= {span.parent_id: (ends[span.span_id][0], ends[span.span_id][1] + 1) for span in late}
    return trace._replace(spans=sorted(trace.spans, key=lambda span: ends[span.span_id]))


def without(trace: StoredTrace, span_id: str) -> list[SpanRecord]:
    """All spans but this one and those inside it."""
    gone = {bytes.fromhex(span_id)}
    for span in reversed(trace.spans):
        if span.parent_id in gone:
            gone.add(span.span_id)
    return [span for span in trace.spans if span.span_id not in gone]


def trials(trace: StoredTrace, holds: bool) -> Iterator[tuple[str, str, bool]]:
    """For each trial: its row in the table, where the run was cut, and whether it came out right."""
    result = stages.evaluate(stages.Trace(trace.trace_id, trace.spans, trace.logs), CONTEXT)
    whole, expected = result.evaluation, marks_of(result.spans)
    if not (whole and whole.complete):
        return
    kind = "failed" if whole.verdict is TraceVerdict.FAILED else "other"
    places = range(1, len(trace.spans))
    for by, silence in ("age", Silence.NONE), ("silence", Silence.QUIET):
        for how, cuts in (*(("once", [place]) for place in places), ("everywhere", places)):
            found = marks_of(when_cut(trace, cuts, silence, holds))
            where = (
                f"at {cuts[0] if len(cuts) == 1 else 'all'} of {len(trace.spans)}: {found}, not {expected}"
            )
            if holds:
                yield f"cut {how} by {by}: {kind} runs marked as when whole", where, found == expected
            else:
                is_fair = found.root_causes <= expected.root_causes
                yield f"cut {how} by {by}: {kind} runs with no wrong blame", where, is_fair
    cause = next((step for step in whole.steps if step.span_id == whole.root_cause), None)
    if cause and cause.type is StepType.EXEC:
        rest = without(trace, cause.span_id)
        profiles = {ToolKey(whole.service, cause.agent, cause.name): frozenset[str]()}
        for how, spans, known in (
            ("root, tool seen before", rest, profiles),
            ("root, tool never seen", rest, {}),
            ("no root", rest[:-1], {}),
        ):
            replica = stages.Context(CONTEXT.settings, CONTEXT.key, known)
            fragment = stages.evaluate(stages.Trace(trace.trace_id, spans, trace.logs), replica).evaluation
            blamed = [s for s in fragment.steps if s.verdict is StepVerdict.ROOT_CAUSE] if fragment else []
            is_fair = all(step.type is StepType.EXEC for step in blamed)
            row = f"without the failing tool, {how}: no model call blamed"
            yield row, str([step.evidence for step in blamed]), is_fair


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(RECORDINGS.glob("*.otlp.jsonl.gz")))
    parser.add_argument("--no-hold", action="store_true", help="keep no open run, as with max_hold: 0")
    parser.add_argument("--misses", action="store_true", help="list the trials that came out wrong")
    options = parser.parse_args()
    tried, right = Counter[str](), Counter[str]()
    for path in options.files:
        store = TraceStore()
        store.read_all([path], lambda done, total: None)
        for trace in map(as_they_ended, store):
            for row, where, is_right in trials(trace, not options.no_hold):
                tried[row] += 1
                right[row] += is_right
                if options.misses and not is_right:
                    print(path.name, trace.trace_id.hex(), row, where)
        store.close()
    for row in sorted(tried):
        print(f"{row:<74}{right[row]:>6,} of {tried[row]:<6,}{right[row] / tried[row]:>7.1%}")


if __name__ == "__main__":
    main()
