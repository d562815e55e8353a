"""Cuts recorded runs into parts, and compares the spans' marks with those of the whole run.

    python benchmarks/long_runs.py [--no-hold] [--misses] [FILE_OR_FOLDER...]

Spans arrive in the order in which they ended, and log records with their spans. Each run is cut once at
every place between two spans, and then at all of those places at once. Last, each run that fails at a tool
is evaluated without that tool's spans, as by a replica that did not get them, and has seen that tool before.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_paef.core import stages
from otel_paef.core.holdback import NOTHING_HELD, Allowance
from otel_paef.model.results import Evaluation, ToolKey
from otel_paef.model.vocabulary import StepType, StepVerdict, TraceVerdict
from otel_paef.otlp.records import SpanRecord
from otel_paef.otlp.trace_store import StoredTrace, TraceStore
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.verdicts.settings import EvaluationSettings

RECORDINGS = Path(__file__).parents[1] / "tests" / "fixtures" / "captures"
CONTEXT = stages.Context(EvaluationSettings(), b"benchmark")


class Marks(NamedTuple):
    verdict: TraceVerdict
    """On the last part."""
    root_causes: frozenset[str]
    """The spans that went out as `root_cause`."""


def marks_of(parts: Sequence[Evaluation]) -> Marks:
    causes = (s.span_id for part in parts for s in part.steps if s.verdict is StepVerdict.ROOT_CAUSE)
    return Marks(parts[-1].verdict if parts else TraceVerdict.UNKNOWN, frozenset(causes))


def in_parts(trace: StoredTrace, cuts: Sequence[int], hold_bytes: int) -> list[Evaluation]:
    """`cuts` are indexes into the trace's spans."""
    parts, carry, held, left = [], None, NOTHING_HELD, 0
    for start, end in pairwise((0, *cuts, len(trace.spans))):
        spans, goes_on = trace.spans[start:end], end < len(trace.spans)
        ids = {span.span_id for span in spans}
        logs = [*held.logs, *(log for log in trace.logs if log.span_id in ids)]
        may_hold = Allowance(hold_bytes if goes_on else 0)
        part = stages.Trace(trace.trace_id, [*held.spans, *spans], logs, goes_on, carry, may_hold=may_hold)
        result = stages.evaluate(part, CONTEXT)
        carry, held, left = result.carry, result.held, left + len(result.spans)
        parts += [result.evaluation] if result.evaluation else []
    if left != len(trace.spans):
        raise AssertionError(f"{left} of the {len(trace.spans)} spans of {trace.trace_id.hex()} left")
    return parts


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


def trials(trace: StoredTrace, hold_bytes: int) -> Iterator[tuple[str, str, bool]]:
    """For each trial: its row in the table, where the run was cut, and whether it came out right."""
    whole = in_parts(trace, (), 0)
    expected = marks_of(whole)
    if not (whole and whole[0].complete) or expected.verdict is TraceVerdict.UNKNOWN:
        return
    places = range(1, len(trace.spans))
    for how, cuts in (*(("cut once", [place]) for place in places), ("cut everywhere", places)):
        found = marks_of(in_parts(trace, cuts, hold_bytes))
        where = f"at {cuts[0] if len(cuts) == 1 else 'all'} of {len(trace.spans)}: {found}, not {expected}"
        if expected.verdict is TraceVerdict.FAILED:
            yield f"{how}: failed runs with the same spans marked", where, found == expected
            yield f"{how}: failed runs that are not ok", where, found.verdict not in ("ok", "recovered")
        else:
            is_good = not found.root_causes and found.verdict in ("ok", "recovered")
            yield f"{how}: good runs that stay good", where, is_good
    cause = next((step for step in whole[0].steps if step.span_id == whole[0].root_cause), None)
    if cause and cause.type is StepType.EXEC:
        rest = without(trace, cause.span_id)
        profiles = {ToolKey(whole[0].service, cause.agent, cause.name): frozenset[str]()}
        replica = stages.Context(CONTEXT.settings, CONTEXT.key, profiles)
        for how, spans, goes_on in (
            ("root", rest, False),
            ("no root", rest[:-1], False),
            ("cut", rest[:-1], True),
        ):
            part = stages.Trace(trace.trace_id, spans, trace.logs, goes_on)
            fragment = stages.evaluate(part, replica).evaluation
            blamed = [s for s in fragment.steps if s.verdict is StepVerdict.ROOT_CAUSE] if fragment else []
            is_fair = all(step.type is StepType.EXEC for step in blamed)
            yield (
                f"without the failing tool, {how}: no model call blamed",
                str([s.evidence for s in blamed]),
                is_fair,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(RECORDINGS.glob("*.otlp.jsonl.gz")))
    parser.add_argument("--no-hold", action="store_true", help="hold nothing back, as with max_hold: 0")
    parser.add_argument("--misses", action="store_true", help="list the trials that came out wrong")
    options = parser.parse_args()
    tried, right = Counter[str](), Counter[str]()
    for path in options.files:
        store = TraceStore()
        store.read_all([path], lambda done, total: None)
        for trace in map(as_they_ended, store):
            for row, where, is_right in trials(
                trace, 0 if options.no_hold else ServeSettings().max_hold_bytes
            ):
                tried[row] += 1
                right[row] += is_right
                if options.misses and not is_right:
                    print(path.name, trace.trace_id.hex(), row, where)
        store.close()
    for row in sorted(tried):
        print(f"{row:<66}{right[row]:>6,} of {tried[row]:<6,}{right[row] / tried[row]:>7.1%}")


if __name__ == "__main__":
    main()
