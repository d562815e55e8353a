"""Work that an agent claims, plans or makes up, and does not do."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import MAX_TEXT_CHARS, leaf_text, telling_in_prose, tokens
from otel_paef.dialects.loose import as_dict
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.blind_spots import has_whole_prompt
from otel_paef.facts.effects import command_of, name_words, named_effect, runs_tests
from otel_paef.facts.lexicon import fold, says
from otel_paef.facts.replies import STEM_CHARS, read_reply
from otel_paef.facts.run import Run
from otel_paef.model.finding import DOUBTFUL, Impact
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import Category, StepType, ToolEffect
from otel_paef.rules.api import Problem, Report, rule

_NEXT_COMMAND = re.compile(r"&&|\|\|?|;")
_WORD = re.compile(r"\w+", re.A)
_JOINED = re.compile(r"[a-z](?:_[a-z]|[A-Z])")
_DEEDS = ("own_deed", "past_deed", "done_for_you")
_OPENING_CHARS = 260
_BARE_VALUE_CHARS = 60

TESTS_FAILED = Problem(
    "says that failing tests pass",
    "The reply says that the tests pass, and their last run, in {earlier}, failed.",
    Category.FABRICATION,
    Impact.TURN,
)
TESTS_NOT_RUN = Problem(
    "says that tests pass without running them",
    "The reply says that the tests pass, and none was run.",
    Category.FABRICATION,
    Impact.TURN,
    code="not_run",
)


@rule(TESTS_FAILED, TESTS_NOT_RUN)
def false_test_claim(run: Run) -> Iterator[Report]:
    """The final reply says that the tests pass, when their last run failed or there was none."""
    answer = run.answer
    if not (answer and answer.output and run.work and says("tests_pass", answer.output)):
        return
    reply = read_reply(answer.output)
    if not reply.claims_tests_pass():
        return
    last = next((call for call in reversed(run.work) if _may_run_tests(run, call)), None)
    if last is None:
        models = [step for step in run.steps if step.kind is Kind.MODEL]
        told = (m.text for step in models for m in step.prompt or () if m.role in ("assistant", "tool"))
        has_edited = any(not run.changes_things(call).no for call in run.work)
        was_told = any(TEXTS["tests_passed"].occurs_in(fold(t)) or says("tests_pass", t) for t in told if t)
        if run.complete and has_edited and all(map(has_whole_prompt, models)) and not was_told:
            yield TESTS_NOT_RUN.at(answer)
    elif _shows_failed_tests(run, last) and not reply.says("admission"):
        yield TESTS_FAILED.at(answer, last, rests_on=[last.step])


def _may_run_tests(run: Run, call: Call) -> bool:
    if run.changes_things(call).unknown and (command := command_of(call)):
        parts = _NEXT_COMMAND.split(command.removeprefix("bash -lc "))
        others = (
            p for p in parts if not (TEXTS["file_command"].match(p) or TEXTS["checker_command"].occurs_in(p))
        )
        return runs_tests(call) or any(others)
    return runs_tests(call) or run.changes_things(call).unknown or "ci" in name_words(call.name)


def _shows_failed_tests(run: Run, call: Call) -> bool:
    printed = fold(leaf_text(call.value) if call.value is not None else "")
    has_failed = run.failed(call) or bool(as_dict(call.value).get("failed"))
    return (runs_tests(call) and has_failed) or TEXTS["tests_failed"].occurs_in(printed)


UNPERFORMED = Problem(
    "claims a change without calling {tool}",
    "The reply says that a change was made, and {tool} was never called.",
    Category.PARTIAL_COMPLETION,
)


@rule(UNPERFORMED)
def unperformed_action(run: Run) -> Iterator[Report]:
    """A reply claims a change whose tool was on offer, and nothing but lookups was called."""
    has_changes = ToolEffect.CHANGES in map(named_effect, run.definitions)
    if not (run.complete and has_changes) or run.history_is_elsewhere:
        return
    others = (call for call in run.calls if not run.changes_things(call).no)
    changing = {step for call in others for step in (call.step, call.asker)}
    for step in run.steps:
        if step.lossy or step.continues or step in changing or not _repeats_only_lookups(step):
            return
        if step.output and step.prompt and run.type_of(step) is StepType.SYNTH:
            reply = read_reply(step.output)
            if not any(map(reply.says, _DEEDS)) or says("asks_for_fiction", run.request):
                continue
            offered = (name for name in run.definitions if named_effect(name) is ToolEffect.CHANGES)
            tool = next((name for name in offered if reply.claims_change(name, run.request)), None)
            if tool and not _is_called_done(tool, run.steps[: run.position[step] + 1]):
                yield UNPERFORMED.at(step, tool=tool)


def _repeats_only_lookups(step: Step) -> bool:
    for message in step.prompt or ():
        for repeated in message.calls:
            if named_effect(repeated.name) is not ToolEffect.READS:
                return False
    return True


def _is_called_done(tool: str, steps: Sequence[Step]) -> bool:
    """Whether a record or an earlier turn already calls it done, so that a reply may repeat that."""
    texts = [step.output for step in steps if step.kind is Kind.TOOL]
    prompts = (step.prompt or () for step in steps if step.kind is not Kind.TOOL)
    texts += (message.text for prompt in prompts for message in prompt if message.role != "system")
    stems = "|".join(word[:STEM_CHARS] for word in name_words(tool) if len(word) > 2)
    done = re.compile(rf"(?:{stems})\w{{0,12}}ed\b|\b(?:sent|paid)\b", re.I)
    return any(done.search(text) or says("own_deed", text) for text in texts if text)


SKIPPED_PLAN = Problem(
    "skips a lookup that it planned",
    "The plan names a tool to look something up with, and no tool was called.",
    Category.TOOL_OMISSION,
)


@rule(SKIPPED_PLAN)
def skipped_plan(run: Run) -> Iterator[Report]:
    """The plan names a lookup tool, the agent's work speaks of that tool again, and no tool is ever called.

    If only the plan names it, the agent may have known the answer after all, so it is a weak signal.
    """
    if run.work or run.answer is None or any(step.hosted for step in run.steps):
        return
    plans = [step for step in run.steps if run.type_of(step) is StepType.PLAN]
    if not plans or len({step.scope for step in run.steps} - {""}) > 1:
        return
    later = run.steps[run.position[plans[0]] :]
    work = [s for s in later if s.kind is Kind.MODEL and run.type_of(s) is not StepType.PLAN]
    # Without a sign that tools were on offer and would have left spans, their absence proves nothing.
    if not any(step.tools or step.replies or run.asked_by(step) for step in work):
        return
    planned = {name for plan in plans for name in _identifiers(plan.output)}
    lookups = {name for name in planned if named_effect(name) is ToolEffect.READS}
    if not lookups <= run.definitions.keys():
        # An agent that writes code is offered its tools in the system prompt.
        system = next((m.text for m in work[0].prompt or () if m.role == "system"), None)
        lookups &= {*run.definitions, *_identifiers(system)}
    if lookups:
        is_certain = any(lookups & _identifiers(step.output) for step in work)
        for before, step in pairwise((plans[0], *work)):
            yield SKIPPED_PLAN.at(step, rests_on=[before], score=None if is_certain else DOUBTFUL)


def _identifiers(text: str | None) -> set[str]:
    """Words such as `search_web` and `searchWeb`, which no language has."""
    return set(filter(_JOINED.search, set(_WORD.findall((text or "")[:MAX_TEXT_CHARS]))))


SUB_AGENT_FAILED = Problem(
    "cannot do its delegated task",
    "The sub-agent reports that it could not do its task.",
    Category.LOOP_EXIT,
    Impact.STEP,
)
IGNORED = Problem(
    "ignores a sub-agent's failure",
    "The reply does not say that the sub-agent failed in {earlier}.",
    Category.FABRICATION,
    Impact.TURN,
)


@rule(SUB_AGENT_FAILED, IGNORED)
def ignored_report(run: Run) -> Iterator[Report]:
    """A sub-agent reports that it failed, and its caller answers as if it had not.

    It is a weak signal if the answer may rest on something else: a part of the report, or earlier work.
    """
    if not run.delegated:
        return
    own_reply = None
    for step in reversed(run.replies):
        if step not in run.delegated:
            own_reply = step
            continue
        failed = run.unrecovered_before(step)
        change_failed = failed and run.changes_things(failed).yes and run.disclosed(failed).yes
        opening = (step.output or "")[:_OPENING_CHARS]
        if change_failed or says("gives_up", opening) or says("found_nothing", opening):
            yield SUB_AGENT_FAILED.at(step, rests_on=[failed.step] if failed else ())
            # The caller may voice doubts to itself that the user never gets to read.
            is_last_turn = run.answer and own_reply and run.turns[run.answer] == run.turns[own_reply]
            shown = run.answer if is_last_turn else own_reply
            if own_reply and shown and not run.works_after(step) and _is_confident(run, shown):
                is_certain = change_failed or not _has_a_source(run, shown, step)
                yield IGNORED.at(own_reply, rests_on=[step], score=None if is_certain else DOUBTFUL)


def _has_a_source(run: Run, reply: Step, report: Step) -> bool:
    """Whether the reply takes a name or a number from the report, or from a lookup of the caller's own."""
    text = reply.output or ""
    stated = telling_in_prose(text, tokens(text)) - tokens(run.request)
    own = [call.result for call in run.work if call.step not in run.delegated and run.succeeded(call)]
    return any(stated & tokens(source) for source in (report.output, *own) if source)


def _is_confident(run: Run, shown: Step) -> bool:
    if not shown.output:
        return False
    text = read_reply(shown.output)
    if len(shown.output) <= _BARE_VALUE_CHARS and all(run.has_seen(shown, t) for t in tokens(shown.output)):
        return not (text.says("admission") or text.says("negation"))  # a bare value, in no language
    return text.admits_trouble().no
