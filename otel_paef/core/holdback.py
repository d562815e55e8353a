"""Chooses the spans that stay behind when part of an unfinished run leaves.

A backend cannot correct a span. So one whose verdict is still open waits, and is evaluated again with
the next part.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from otel_paef.model.results import Evaluation
from otel_paef.otlp.records import LogRecord, SpanRecord
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.policy import Circumstance
from otel_paef.verdicts.undecided import undecided_steps

MAX_HELD_SPANS = 5000


class Allowance(NamedTuple):
    """What a part may hold back."""

    max_bytes: int = 0
    overdue: frozenset[bytes] = frozenset()
    """The ids of spans that have waited long enough."""


class Held(NamedTuple):
    spans: Sequence[SpanRecord] = ()
    logs: Sequence[LogRecord] = ()


NO_ALLOWANCE, NOTHING_HELD = Allowance(), Held()


def choose_held(
    spans: Sequence[SpanRecord],
    logs: Sequence[LogRecord],
    inspection: Inspection,
    allowance: Allowance,
    for_judge: bool,
) -> Held:
    """Each undecided step that fits, with the other spans that it is read from and their log records."""
    parents = {span.span_id: span.parent_id for span in spans}
    inside: dict[bytes, list[bytes]] = {}
    for span_id, parent in parents.items():
        inside.setdefault(parent, []).append(span_id)
    for duplicate, step_id in inspection.duplicates.items():
        inside.setdefault(bytes.fromhex(step_id), []).append(bytes.fromhex(duplicate))
    sizes = dict.fromkeys(parents, 0)
    records: list[SpanRecord | LogRecord] = [*spans, *logs]
    for record in records:
        sizes[record.span_id] = sizes.get(record.span_id, 0) + len(record.data)
    steps = {bytes.fromhex(step.span_id) for step in inspection.graph.steps}

    held: set[bytes] = set()
    room = allowance.max_bytes
    undecided = (bytes.fromhex(step.span_id) for step in undecided_steps(inspection, for_judge))
    # Log records can come before their span.
    awaited = [span_id for span_id in reversed(sizes) if span_id not in parents and span_id not in steps]
    for span_id in dict.fromkeys((*undecided, *awaited, *_inside_unended_steps(parents, steps))):
        if span_id not in allowance.overdue:
            needed = {*_details(span_id, inside, steps), *_wrappers(span_id, parents, held)}
            added = needed - held - allowance.overdue
            size = sum(map(sizes.__getitem__, added))
            if size <= room and len(held) + len(added) <= MAX_HELD_SPANS:
                held |= added
                room -= size
    return Held([s for s in spans if s.span_id in held], [log for log in logs if log.span_id in held])


def _inside_unended_steps(parents: Mapping[bytes, bytes], steps: Set[bytes]) -> list[bytes]:
    """The spans whose parent has not come and may be a step, whose error they may hold. Latest first."""
    around: set[bytes] = set()
    for step in steps & parents.keys():
        around.update((step, *_wrappers(step, parents, around)))
    no_steps = {parents[span_id] for span_id in around}
    return [
        span_id
        for span_id, parent in reversed(list(parents.items()))
        if parent and not (parent in parents or parent in steps or parent in no_steps)
    ]


def _details(step: bytes, inside: Mapping[bytes, list[bytes]], steps: Set[bytes]) -> set[bytes]:
    """A step's span and those inside it, down to other steps."""
    found, pending = {step}, [step]
    while pending:
        new = [child for child in inside.get(pending.pop(), ()) if child not in found and child not in steps]
        found.update(new)
        pending += new
    return found


def _wrappers(step: bytes, parents: Mapping[bytes, bytes], held: Set[bytes]) -> Iterator[bytes]:
    seen = {step}
    while (step := parents.get(step, b"")) in parents and step not in seen and step not in held:
        seen.add(step)
        yield step


def unsettle(inspection: Inspection, held: Set[str]) -> Inspection:
    """The inspection as the spans that leave should see it: no held step is to blame yet."""
    circumstances = inspection.circumstances | {
        span_id: inspection.circumstances.get(span_id, Circumstance.NONE) | Circumstance.UNSETTLED
        for span_id in held
    }
    top = inspection.top_span_id
    if top in held:
        top = next((span_id for span_id in inspection.roles if span_id not in held), top)
    root_has_gone = inspection.root_has_gone and top == inspection.top_span_id
    return replace(inspection, circumstances=circumstances, top_span_id=top, root_has_gone=root_has_gone)


def without_held(evaluation: Evaluation, held: Set[str]) -> Evaluation | None:
    """None when no step leaves."""
    steps = tuple(step for step in evaluation.steps if step.span_id not in held)
    decisions = tuple(decision for decision in evaluation.decisions if decision.span_id not in held)
    return replace(evaluation, steps=steps, decisions=decisions) if steps else None
