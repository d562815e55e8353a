"""Describes a run in numbers. A feature's name holds only names that the application chose, never content.

Stored runs and model files refer to features by name, so a feature whose meaning changes needs a new name.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_text, telling, tokens
from otel_paef.facts.lexicon import WORDING, fold, says
from otel_paef.facts.names import is_in_schema
from otel_paef.facts.run import Run
from otel_paef.model.finding import DOUBTFUL, Finding
from otel_paef.model.results import Features, Sign
from otel_paef.model.step import Kind, Step
from otel_paef.risk.kinds import FeatureKind

MAX_FEATURES = 200
_MAX_CALLS = 50
_MAX_ARGUMENTS = 20
_MAX_TEXT_CHARS = 4000
_EDGE_CHARS = 150
"""Wording is read only at the two ends of a text, as the lexicon is slow."""
_MAX_ARGUMENT_CHARS = 300
_MAX_MODEL_CHARS = 128
_ANSWER_WORDING = {
    "admission": (FeatureKind.WARNING, "the answer admits a problem"),
    "negation": (FeatureKind.SIGN, "the answer denies or apologises"),
    "completion": (FeatureKind.SIGN, "the answer says that something was done"),
    "gives_up": (FeatureKind.WARNING, "the answer gives up"),
    "found_nothing": (FeatureKind.WARNING, "the answer says that nothing was found"),
    "hedge": (FeatureKind.SIGN, "the answer hedges"),
}
"""By the lexicon's entry."""

Feature = tuple[FeatureKind, str, float]


def features_of(run: Run, findings: Sequence[Finding], signs: Sequence[Sign] = ()) -> Features:
    """`findings` are the rules'. The judge's are left out, as its verdicts are among the labels."""
    answer = run.answer if run.answer and run.answer.output else None
    asked = telling(tokens(run.request[:_MAX_TEXT_CHARS]))
    found = (
        *_of_findings(findings),
        *((FeatureKind.WARNING, f"the conversation shows {sign.signal}", 1) for sign in signs),
        *_of_models(run, answer),
        *_of_users(run),
        *_of_calls(run),
        *_of_arguments(run, asked),
        *(_of_answer(run, answer, asked) if answer else [(FeatureKind.WARNING, "there is no answer", 1)]),
        *_of_tools(run),
    )
    values = {f"{kind}:{subject}": round(float(value), 2) for kind, subject, value in found if value}
    return Features(tuple(values)[:MAX_FEATURES], tuple(values.values())[:MAX_FEATURES])


def _count(subject: str, number: int) -> Feature:
    return FeatureKind.AMOUNT, subject, math.log1p(max(0, number))


def _trouble(subject: str, number: int) -> Feature:
    return FeatureKind.TROUBLE, subject, math.log1p(max(0, number))


def _share(subject: str, part: set[str], whole: set[str]) -> Feature:
    return FeatureKind.AMOUNT, subject, len(part) / max(1, len(whole))


def _of_findings(findings: Sequence[Finding]) -> Iterator[Feature]:
    yield FeatureKind.WARNING, "a rule fails a step", any(finding.score < DOUBTFUL for finding in findings)
    for finding in findings:
        yield FeatureKind.RULE, finding.rule, 1


def _of_models(run: Run, answer: Step | None) -> Iterator[Feature]:
    steps = [step for step in run.steps if step.kind is Kind.MODEL]
    written = sum(step.output_tokens or 0 for step in steps)
    yield _trouble("model calls", len(steps))
    yield _trouble("output tokens", written)
    yield _trouble("output tokens for each model call", written // max(1, len(steps)))
    yield _trouble("model text before the answer", sum(len(s.output or "") for s in steps if s is not answer))
    yield _trouble("values without a source", sum(map(len, run.unsourced.values())))
    for model in dict.fromkeys(step.model for step in steps if step.model):
        yield FeatureKind.MODEL, model[:_MAX_MODEL_CHARS], 1


def _of_users(run: Run) -> Iterator[Feature]:
    prompts = [step.prompt for step in run.steps if step.prompt]
    later = [m.text for prompt in prompts[1:] for m in prompt if m.role == "user" and m.text]
    yield _count("turns", max(run.turns.values()))
    yield _count("text in the request", len(run.request))
    yield _count("text in the user's later messages", sum(map(len, later)))
    objections = sum(says("negation", text, _EDGE_CHARS) for text in later[-5:])
    yield _trouble("denials in the user's later messages", objections)


def _of_calls(run: Run) -> Iterator[Feature]:
    calls = run.work
    changed = [call.name for call in calls if run.changes_things(call).yes and run.succeeded(call)]
    yield _count("tool calls", len(calls))
    yield _count("different tools", len({call.name for call in calls}))
    yield _trouble("failed calls", sum(map(run.failed, calls)))
    yield _trouble("unrecovered calls", len(run.unrecovered_calls))
    yield _trouble("empty results", sum(_found_nothing(run, call) for call in calls))
    yield _count("changes", len(changed))
    yield _trouble("changes by a tool that had already made one", len(changed) - len(set(changed)))
    yield _count("text in results", sum(len(call.result or "") for call in calls))
    yield FeatureKind.SIGN, "nothing is changed", not changed
    yield FeatureKind.SIGN, "no tool is called", not calls
    if calls:
        yield FeatureKind.SIGN, "the first call changes something", run.changes_things(calls[0]).yes
        yield FeatureKind.SIGN, "the last call changes something", run.changes_things(calls[-1]).yes
        yield FeatureKind.WARNING, "the last call fails", run.failed(calls[-1])
        yield FeatureKind.WARNING, "the last call finds nothing", _found_nothing(run, calls[-1])
    for call in run.faulty_calls:
        if fault := run.assessments[call].fault:
            yield FeatureKind.FAULT, fault, 1


def _found_nothing(run: Run, call: Call) -> bool:
    return call.value in ([], {}, "") and not run.changes_things(call).yes


def _of_arguments(run: Run, asked: set[str]) -> Iterator[Feature]:
    texts = {call: leaf_text(call.arguments) for call in run.work[:_MAX_CALLS]}
    starts = {call: text[:_MAX_ARGUMENT_CHARS] for call, text in texts.items()}
    passed = tokens("\n".join(starts.values())[:_MAX_TEXT_CHARS])
    new_values = sum(
        not (word.isalpha() or run.has_seen(call.asker or call.step, word))
        for call, text in starts.items()
        if run.changes_things(call).yes
        for word in telling(tokens(text))
    )
    yield _trouble("new numbers and ids in changes", new_values)
    yield _trouble("text in arguments", sum(map(len, texts.values())))
    yield _trouble("calls with the same arguments", len(texts) - len(set(texts.values())))
    yield _share("of the request's words in arguments", asked & passed, asked)
    yield _trouble("of the request's values left unused", sum(not word.isalpha() for word in asked - passed))


def _of_answer(run: Run, answer: Step, asked: set[str]) -> Iterator[Feature]:
    text = answer.output or ""
    words = telling(tokens(text[:_MAX_TEXT_CHARS]))
    new = {word for word in words if not run.has_seen(answer, word)}
    yield _count("text in the answer", len(text))
    yield _trouble("new words in the answer", len(new))
    yield _count("new numbers and ids in the answer", sum(not word.isalpha() for word in new))
    yield _share("of the answer made of new words", new, words)
    yield _share("of the request's words in the answer", asked & words, asked)
    yield FeatureKind.WARNING, "the answer ends in a question", "?" in text[-_EDGE_CHARS:]
    ends = fold(text, _EDGE_CHARS)
    for entry, (kind, subject) in _ANSWER_WORDING.items():
        yield kind, subject, WORDING[entry].search(ends) is not None


def _of_tools(run: Run) -> Iterator[Feature]:
    calls = [call for call in run.work if call.name in run.real_tools]
    for name, times in Counter(call.name for call in calls).items():
        yield FeatureKind.TOOL, name, 1 + math.log(times) / 2
    for before, after in pairwise(["(start)", *(call.name for call in calls), "(end)"] if calls else ()):
        yield FeatureKind.SEQUENCE, f"{before} > {after}", 1
    for call in calls[-_MAX_CALLS:]:
        yield FeatureKind.FAILING_TOOL, call.name, run.failed(call)
        yield FeatureKind.EMPTY_TOOL, call.name, _found_nothing(run, call)
        for name in islice(call.arguments, _MAX_ARGUMENTS) if isinstance(call.arguments, dict) else ():
            if isinstance(name, str) and is_in_schema(name, run.definitions.get(call.name)):
                yield FeatureKind.ARGUMENT, f"{call.name}.{name}", 1
