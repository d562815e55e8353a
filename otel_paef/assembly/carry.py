"""What the released parts of a trace leave for later ones.

Every prompt repeats the history, so content need not be carried: the ids of the latest steps and calls,
with what was found there, are enough to link late spans and to see a retry make up for an earlier failure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.common.hashing import keyed_hash
from otel_paef.model.finding import Finding, Impact
from otel_paef.model.step import Error, Hints, Kind, Step, ToolCall
from otel_paef.model.vocabulary import Category, StepType, ToolState

VERSION = 2
MAX_STEPS = 256
MAX_FAULTY_STEPS = 32
"""Older steps that are kept because something was found there."""
MAX_PARENTS = 256
_MAX_PER_STEP = 16
_MAX_NAME_CHARS = 64
_SCORE = attrgetter("score")
_FINDING_FIELDS = [name for name in Finding._fields if name not in ("span_id", "reasoning")]


@dataclass(slots=True)
class Carry:
    """What is remembered of a trace's released parts. It holds no content."""

    root_has_gone: bool = False
    awaited_parents: list[str] = field(default_factory=list)
    recovered: list[str] = field(default_factory=list)
    steps: list[dict[str, Any]] = field(default_factory=list)
    notes: dict[str, int] = field(default_factory=dict)
    undecided: list[str] = field(default_factory=list)
    """The steps that had to leave before their verdicts were settled."""

    def surrounds(self, parents: Sequence[str]) -> bool:
        """Whether spans with these parents ran inside a carried step or agent, as a slow service's do."""
        return any(step["id"] in parents or step["place"][0] in parents for step in self.steps)

    def faults(self) -> dict[str, str]:
        return {step["id"]: step["fault"] for step in self.steps if step["fault"]}

    def findings(self) -> list[Finding]:
        return [_restore_finding(step["id"], stored) for step in self.steps for stored in step["findings"]]

    def earlier_steps(self, present: Sequence[Step], key: bytes) -> list[Step]:
        """The carried steps, with the ids, names and arguments restored that the present steps mention."""
        restored = {keyed_hash(key, text): text for step in present for text in _mentions(step) if text}
        taken = {step.span_id for step in present}
        # Steps that left before their agent's span came belong to the agent that goes on here.
        heir = next((step for step in present if not step.inside_tool), Step(Kind.OTHER))
        earlier = [_restore(step, restored, heir) for step in self.steps if step["id"] not in taken]
        _restore_arguments(earlier, present)
        return earlier


def mark_lost_prompts(steps: Sequence[Step]) -> None:
    """Some emitters record only what each prompt adds. After a carried model call, the rest is then lost."""
    follows_carried, needed = False, {"user"}
    for step in steps:
        if step.kind is Kind.MODEL:
            if not step.earlier:
                step.lossy |= follows_carried and needed.isdisjoint(m.role for m in step.prompt or ())
                needed = {"user", "assistant"}
            follows_carried = step.earlier


def load_carry(data: bytes | None) -> Carry:
    if not data:
        return Carry()
    stored = orjson.loads(data)
    version = stored.pop("version")
    if version == 1:
        stored["recovered"] = stored.pop("mended")
        for step in stored["steps"]:
            step["fault"] = step["output_tokens"] = None
            step["findings"] = [_upgrade_finding(*finding) for finding in step["findings"]]
    elif version != VERSION:
        raise ValueError(f"carry of version {version}; this release reads versions 1 to {VERSION}")
    return Carry(**stored)


def _upgrade_finding(
    rule: str, score: float, category: str, evidence: str, scored_as: str | None, decisive: bool
) -> dict[str, Any]:
    return {
        "rule": rule,
        "score": score,
        "category": category,
        "evidence": evidence,
        "title": f"fails `{rule}`",
        "rests_on": [],
        "impact": Impact.ATTEMPT if decisive else Impact.STEP,
        "scored_as": scored_as,
    }


class Conclusions(NamedTuple):
    """What was concluded about steps, each by span id."""

    findings: Mapping[str, list[Finding]]
    tool_states: Mapping[str, ToolState | None]
    faults: Mapping[str, str]


def carried_steps(
    graph: StepGraph, steps: Sequence[Step], conclusions: Conclusions, key: bytes
) -> list[dict[str, Any]]:
    """The latest of these steps and the first faulty ones before them, in the form of `Carry.steps`."""
    kept = steps
    if len(steps) > MAX_STEPS:
        faulty = [step for step in steps[:-MAX_STEPS] if step.span_id in conclusions.findings]
        kept = [*faulty[:MAX_FAULTY_STEPS], *steps[-MAX_STEPS:]]
    findings, tool_states, faults = conclusions
    hashes = _hashes(kept, key)
    stored = []
    for step in kept:
        span_id, found = step.span_id, findings.get(step.span_id)
        calls, parents = step.calls[:_MAX_PER_STEP], graph.parents(step)[-_MAX_PER_STEP:]
        stored.append(
            {
                "id": span_id,
                "kind": step.kind,
                "type": graph.types[step],
                "name": hashes[step.name] if span_id in tool_states else None,
                "time": (step.start_ns, step.end_ns),
                "place": (step.scope, step.inside_tool, step.agent[:_MAX_NAME_CHARS]),
                "call_id": hashes[step.call_id],
                "calls": [(hashes[call.id], hashes[call.name]) for call in calls] if calls else (),
                "state": tool_states.get(span_id),
                "fault": faults.get(span_id),
                "output_tokens": step.output_tokens,
                "failed": step.error is not None,
                "parents": [parent.span_id for parent in parents] if parents else (),
                "findings": _worst_findings(found) if found else (),
            }
        )
    return stored


def dump_carry(carry: Carry) -> bytes:
    return orjson.dumps(
        {
            "version": VERSION,
            "root_has_gone": carry.root_has_gone,
            "awaited_parents": carry.awaited_parents,
            "recovered": carry.recovered,
            "steps": carry.steps,
            "notes": carry.notes,
            "undecided": carry.undecided,
        }
    )


def _hashes(steps: Sequence[Step], key: bytes) -> dict[str | None, str | None]:
    hashes: dict[str | None, str | None] = {None: None, "": ""}
    for step in steps:
        texts = [step.name, step.call_id] if step.kind is Kind.TOOL else [step.call_id]
        for call in step.calls[:_MAX_PER_STEP]:
            texts += call.id, call.name
        for text in texts:
            if text and text not in hashes:
                # What is still a hash from an earlier part stays one, marked by its prefix.
                hashes[text] = text[1:] if step.earlier and text.startswith("#") else keyed_hash(key, text)
    return hashes


def _worst_findings(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    worst = sorted(findings, key=_SCORE)[:2]
    return [{name: getattr(finding, name) for name in _FINDING_FIELDS} for finding in worst]


def _restore(stored: dict[str, Any], restored: dict[str, str], heir: Step) -> Step:
    def text(hashed: str | None) -> str | None:
        return hashed and restored.get(hashed, f"#{hashed}")

    scope, inside_tool, agent = stored["place"]
    return Step(
        Kind(stored["kind"]),
        text(stored["name"]) or "",
        stored["id"],
        start_ns=stored["time"][0],
        end_ns=stored["time"][1],
        agent=agent or heir.agent,
        scope=scope or heir.scope,
        inside_tool=inside_tool,
        hints=Hints(
            step_type=StepType(stored["type"]),
            tool_state=stored["state"] and ToolState(stored["state"]),
            depends_on=tuple(stored["parents"]),
        ),
        error=Error("", "", "its error status") if stored["failed"] else None,
        output_tokens=stored["output_tokens"],
        finished=True,
        earlier=True,
        calls=[ToolCall(text(call_id), text(name) or "", None) for call_id, name in stored["calls"]],
        call_id=text(stored["call_id"]),
    )


def _restore_arguments(earlier: Sequence[Step], present: Sequence[Step]) -> None:
    repeated: dict[tuple[str | None, str], list[ToolCall]] = {}
    for call in (call for step in present for message in step.prompt or () for call in message.calls):
        repeated.setdefault((call.id, call.name), []).append(call)
    for step in earlier:
        for index, call in enumerate(step.calls):
            # Some providers use an id again in every reply, and it then does not say which call is meant.
            if call.id and len(same := repeated.get((call.id, call.name), [])) == 1:
                step.calls[index] = same[0]


def _mentions(step: Step) -> list[str | None]:
    calls = [*step.calls, *(call for message in step.prompt or () for call in message.calls)]
    answered = (message.call_id for message in step.prompt or ())
    return [step.name, step.call_id, *answered, *(text for call in calls for text in (call.id, call.name))]


def _restore_finding(span_id: str, stored: dict[str, Any]) -> Finding:
    typed: dict[str, Any] = {
        "category": Category(stored["category"]),
        "rests_on": tuple(stored["rests_on"]),
        "impact": Impact(stored["impact"]),
        "scored_as": stored["scored_as"] and StepType(stored["scored_as"]),
    }
    return Finding(span_id, **stored | typed)
