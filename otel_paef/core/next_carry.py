"""Chooses what of an inspection the trace's next part will need."""

from collections.abc import Sequence, Set

from otel_paef.assembly.carry import MAX_PARENTS, MAX_STEPS, Carry, Conclusions, carried_steps
from otel_paef.facts.memory import sum_notes
from otel_paef.model.finding import SOUND, Finding, Impact
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.policy import Ruling
from otel_paef.verdicts.undecided import undecided_steps


def next_carry(inspection: Inspection, judged: Sequence[Finding], key: bytes, held: Set[str]) -> Carry:
    """The `held` steps are left out, since they come again with the next part."""
    found: dict[str, list[Finding]] = {}
    for finding in (*inspection.findings, *judged):
        if finding.score < SOUND:
            # Later parts lack the content that showed a finding to fail no run.
            passes = inspection.ruling(finding) in (Ruling.MINOR, Ruling.UNKNOWN)
            found.setdefault(finding.span_id, []).append(
                finding._replace(impact=Impact.STEP) if passes else finding
            )
    graph = inspection.graph
    states = {span_id: tool.state for span_id, tool in inspection.tools.items()}
    leaving = [step for step in graph.steps if step.span_id not in held] if held else graph.steps
    steps = carried_steps(graph, leaving, Conclusions(found, states, inspection.faults), key)
    recovered = []
    if inspection.circumstances:
        recovered = [step["id"] for step in steps if inspection.is_recovered(step["id"])]
    undecided = list(inspection.left_undecided)
    if not inspection.root_has_gone:
        undecided += [
            s.span_id for s in undecided_steps(inspection, for_judge=False) if s.span_id not in held
        ]
        undecided = list(dict.fromkeys(undecided))[:MAX_STEPS]
    return Carry(
        root_has_gone=inspection.root_has_gone,
        awaited_parents=inspection.awaited_parents[-MAX_PARENTS:],
        recovered=recovered,
        steps=steps,
        notes=sum_notes(inspection.notes, without=held),
        undecided=undecided,
    )
