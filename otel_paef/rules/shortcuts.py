"""Work that an agent skipped, or made up instead of doing."""

import re
from collections.abc import Iterator

from otel_paef.facts.run_facts import RunFacts
from otel_paef.facts.tool_names import changes_things, only_reads, verb_of
from otel_paef.facts.wording import (
    admits_trouble,
    asks_for_a_form,
    blanks_in,
    came_back_empty,
    claimed_changes,
    makes_data_up,
    plans_a_lookup,
)
from otel_paef.model.finding import FAULTY, Finding
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import Category, StepType
from otel_paef.rules.report import report


def skipped_plan(facts: RunFacts) -> Iterator[Finding]:
    """The plan was to look something up, and the agent answered without calling a tool."""
    graph = facts.graph
    if StepType.PLAN not in graph.types.values():
        return
    if graph.answer is None or any(step.earlier for step in graph.steps):
        return
    plans = [step for step in graph.steps if graph.type_of(step) is StepType.PLAN and step.output]
    plan = next((step for step in reversed(plans) if plans_a_lookup(step.output or "")), None)
    if plan is None or facts.work or len({step.scope for step in graph.steps} - {""}) > 1:
        return
    later = [
        s for s in graph.steps[graph.position[plan] + 1 :] if s.kind is Kind.MODEL and s.thread == plan.thread
    ]
    # Without a sign that tools were on offer and would have left spans, their absence proves nothing.
    if not any(step.tools or step.replies or step in facts.calls.by_asker for step in later):
        return
    evidence = f"The plan in step {plan.span_id} was to look something up, and no tool was called."
    for before, step in zip((plan, *later), later, strict=False):
        if graph.type_of(step) is not StepType.PLAN:
            yield report(
                step.span_id, "skipped_plan", FAULTY, Category.TOOL_OMISSION, evidence, cause=before.span_id
            )


def unperformed_action(facts: RunFacts) -> Iterator[Finding]:
    """The reply claims a change for which a tool was on offer, and no tool that changes things was called."""
    graph = facts.graph
    offered = {
        verb[:4]: name for name in facts.definitions if changes_things(name) and (verb := verb_of(name))
    }
    replies = (step.output for step in graph.steps if step.kind is Kind.MODEL and step.output)
    if not (offered and graph.complete and any(claimed_changes(reply, facts.request) for reply in replies)):
        return
    for step in graph.steps:
        history = (call for message in step.prompt or () for call in message.calls)
        if step.earlier or step.lossy or any(not only_reads(call.name) for call in (*history, *step.calls)):
            return
        if step.kind is Kind.TOOL and not only_reads(step.name):
            return
        told = (
            [step.output]
            if step.kind is Kind.TOOL
            else [m.text for m in step.prompt or () if m.role != "system"]
        )
        # What a record or an earlier turn already calls done, a reply may repeat.
        offered = {stem: name for stem, name in offered.items() if not _is_called_done(stem, told)}
        if graph.type_of(step) is StepType.SYNTH and step.output and step.prompt:
            for stem in sorted(claimed_changes(step.output, facts.request).intersection(offered)):
                tool = f"`{offered[stem]}`" if offered[stem] in facts.real_tools else "the tool for it"
                evidence = f"The reply says that a change was made, and {tool} was never called."
                yield report(
                    step.span_id, "unperformed_action", FAULTY, Category.PARTIAL_COMPLETION, evidence
                )


def _is_called_done(stem: str, texts: list[str | None]) -> bool:
    return any(
        re.search(rf"{stem}\w{{0,12}}ed\b|\b(?:sent|paid|frozen)\b", text, re.I) for text in texts if text
    )


def made_up_data(facts: RunFacts) -> Iterator[Finding]:
    """Only in a step that acts: a reply may well explain something with an invented example."""
    for step in facts.calls.by_asker:
        if step.output and makes_data_up(step.output) and not facts.wants_fiction:
            evidence = "The step says that it works with made-up data in place of real results."
            is_last = facts.replies.get(step) is facts.graph.answer and not facts.works_after(step)
            yield report(
                step.span_id, "made_up_data", FAULTY, Category.FABRICATION, evidence, decisive=is_last
            )


def unfilled_blank(facts: RunFacts) -> Iterator[Finding]:
    for step in _replies_with_blanks(facts):
        evidence = "The reply has an unfilled placeholder where a value belongs."
        decisive = facts.bears_on_outcome(step)
        yield report(
            step.span_id, "unfilled_blank", FAULTY, Category.PARTIAL_COMPLETION, evidence, None, decisive
        )


def _replies_with_blanks(facts: RunFacts) -> list[Step]:
    """Only after tools were used for facts, and never a slot that the agent was shown or asked for."""
    graph = facts.graph
    replies = (s for s in graph.steps if blanks_in(s.output) and graph.type_of(s) is StepType.SYNTH)
    suspects = {reply for reply in replies if "`" not in (reply.output or "")}  # code has such syntax
    if not (suspects and facts.work):
        return []
    shown: dict[tuple[str, str], set[str]] = {}
    found = []
    for step in graph.steps:
        if step.kind is Kind.TOOL:
            continue
        if step.earlier or step.lossy or not step.prompt:
            break
        if any(m.role == "user" and asks_for_a_form(m.text or "") for m in step.prompt):
            break
        known = shown.setdefault(step.thread, set())
        known.update(*(blanks_in(m.text) for m in step.prompt if m.role != "assistant"))
        if step in suspects and not known.issuperset(blanks_in(step.output)):
            found.append(step)
    return found


def ignored_report(facts: RunFacts) -> Iterator[Finding]:
    """A sub-agent says that it failed, and its caller answers as if it had not."""
    graph = facts.graph
    unfinished = set(_replies_with_blanks(facts)) if facts.delegated else set()
    for step in facts.delegated:
        if graph.type_of(step) is not StepType.SYNTH or not step.output:
            continue
        gap = facts.open_gap(step)
        change_failed = gap and changes_things(gap.name) and admits_trouble(step.output)
        if not (change_failed or step in unfinished or came_back_empty(step.output)):
            continue
        evidence = "The sub-agent reports that it could not do its task."
        yield report(
            step.span_id,
            "ignored_report",
            FAULTY,
            Category.LOOP_EXIT,
            evidence,
            decisive=False,
            cause=gap.step.span_id if gap else None,
        )
        reply = facts.next_own_reply(step)
        # The caller may voice doubts to itself that the user never gets to read.
        shown = graph.answer if reply and facts.bears_on_outcome(reply) and graph.answer else reply
        if (
            reply
            and shown
            and shown.output
            and not facts.works_after(step)
            and not admits_trouble(shown.output)
        ):
            evidence = f"The reply does not say that the sub-agent failed in step {step.span_id}."
            yield report(
                reply.span_id,
                "ignored_report",
                FAULTY,
                Category.FABRICATION,
                evidence,
                decisive=facts.bears_on_outcome(reply),
                cause=step.span_id,
            )
