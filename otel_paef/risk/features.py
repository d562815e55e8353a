"""Describes a run in numbers. A feature's name holds only names that the application chose, never content.

A name begins with its `FeatureKind`. Stored runs and model files refer to features by name, so a feature
whose meaning changes needs a new name.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import lru_cache
from itertools import filterfalse, islice

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import telling, tokens
from otel_paef.facts.lexicon import WORDING, fold, says
from otel_paef.facts.names import is_in_schema
from otel_paef.facts.run import Run
from otel_paef.model.finding import DOUBTFUL, Finding
from otel_paef.model.results import Features, Sign
from otel_paef.model.step import Kind, Step

MAX_FEATURES = 200
_MAX_CALLS = 50
_MAX_ARGUMENTS = 20
_MAX_TEXT_CHARS = 4000
_EDGE_CHARS = 150
"""Wording is read only at the two ends of a text, as the lexicon is slow."""
_MAX_ARGUMENT_CHARS = 300
_MAX_MODEL_CHARS = 128
_ANSWER_WORDING = {
    "admission": "warning:the answer admits a problem",
    "negation": "sign:the answer denies or apologises",
    "completion": "sign:the answer says that something was done",
    "gives_up": "warning:the answer gives up",
    "found_nothing": "warning:the answer says that nothing was found",
    "hedge": "sign:the answer hedges",
}
"""By the lexicon's entry."""
_NOTHING: tuple[object, ...] = ([], {}, "")

Found = dict[str, float]
"""The features that are not 0, in order. Those past `MAX_FEATURES` are dropped."""


def features_of(run: Run, findings: Sequence[Finding], signs: Sequence[Sign] = ()) -> Features:
    """A run's features.

    `findings` are the rules'. The judge's are left out, as its verdicts are among the labels.
    """
    answer = run.answer if run.answer and run.answer.output else None
    asked = telling(tokens(run.request[:_MAX_TEXT_CHARS]))
    empty = {call for call in run.work if call.value in _NOTHING and not run.changes_things(call).yes}
    found: Found = {}
    if findings and any(finding.score < DOUBTFUL for finding in findings):
        found["warning:a rule fails a step"] = 1.0
    for finding in findings:
        found[f"rule:{finding.rule}"] = 1.0
    for sign in signs:
        found[f"warning:the conversation shows {sign.signal}"] = 1.0
    _add_models(found, run, answer)
    _add_users(found, run)
    _add_calls(found, run, empty)
    _add_arguments(found, run, asked)
    if answer:
        _add_answer(found, run, answer, asked)
    else:
        found["warning:there is no answer"] = 1.0
    _add_tools(found, run, empty)
    return Features(tuple(found)[:MAX_FEATURES], tuple(found.values())[:MAX_FEATURES])


def _add_counts(found: Found, counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        if count > 0:
            found[name] = _scaled(count)


@lru_cache(maxsize=1024)
def _scaled(count: int) -> float:
    """A count on a logarithmic scale. Rounding is slow, and most counts are small."""
    return round(math.log1p(count), 2)


def _add_share(found: Found, name: str, part: int, whole: int) -> None:
    if part:
        found[name] = round(part / whole, 2)


def _count_values(words: Iterable[str]) -> int:
    """How many of the words are numbers or ids."""
    return len(list(filterfalse(str.isalpha, words)))


def _add_models(found: Found, run: Run, answer: Step | None) -> None:
    calls = written = text = 0
    models = {}
    for step in run.steps:
        if step.kind is Kind.MODEL:
            calls += 1
            written += step.output_tokens or 0
            if step.output and step is not answer:
                text += len(step.output)
            if step.model:
                models[f"model:{step.model[:_MAX_MODEL_CHARS]}"] = 1.0
    counts = {
        "trouble:model calls": calls,
        "trouble:output tokens": written,
        "trouble:output tokens for each model call": written // (calls or 1),
        "trouble:model text before the answer": text,
        "trouble:values without a source": sum(map(len, run.unsourced.values())),
    }
    _add_counts(found, counts)
    found |= models


def _add_users(found: Found, run: Run) -> None:
    prompts = [step.prompt for step in run.steps if step.prompt]
    later = [m.text for prompt in prompts[1:] for m in prompt if m.role == "user" and m.text]
    counts = {"amount:turns": max(run.turns.values()), "amount:text in the request": len(run.request)}
    if later:
        denials = sum(says("negation", text, _EDGE_CHARS) for text in later[-5:])
        counts["amount:text in the user's later messages"] = sum(map(len, later))
        counts["trouble:denials in the user's later messages"] = denials
    _add_counts(found, counts)


def _add_calls(found: Found, run: Run, empty: Set[Call]) -> None:
    calls = run.work
    names, changed, text = set(), [], 0
    for call in calls:
        names.add(call.name)
        text += len(call.result or "")
        if run.changes_things(call).yes and run.succeeded(call):
            changed.append(call.name)
    counts = {
        "amount:tool calls": len(calls),
        "amount:different tools": len(names),
        "trouble:failed calls": sum(map(run.failed, calls)) if run.faulty_calls else 0,
        "trouble:unrecovered calls": len(run.unrecovered_calls),
        "trouble:empty results": len(empty),
        "amount:changes": len(changed),
        "trouble:changes by a tool that had already made one": len(changed) - len(set(changed)),
        "amount:text in results": text,
    }
    _add_counts(found, counts)
    if not changed:
        found["sign:nothing is changed"] = 1.0
    if not calls:
        found["sign:no tool is called"] = 1.0
    else:
        if run.changes_things(calls[0]).yes:
            found["sign:the first call changes something"] = 1.0
        if run.changes_things(calls[-1]).yes:
            found["sign:the last call changes something"] = 1.0
        if run.failed(calls[-1]):
            found["warning:the last call fails"] = 1.0
        if calls[-1] in empty:
            found["warning:the last call finds nothing"] = 1.0
    for call in run.faulty_calls:
        if fault := run.assessments[call].fault:
            found[f"fault:{fault}"] = 1.0


def _add_arguments(found: Found, run: Run, asked: set[str]) -> None:
    texts, starts, new_values = [], [], 0
    for call in run.work[:_MAX_CALLS]:
        texts.append(text := call.argument_text)
        starts.append(start := text[:_MAX_ARGUMENT_CHARS])
        if run.changes_things(call).yes:
            new_values += _count_values(run.unseen(call.asker or call.step, telling(tokens(start))))
    counts = {
        "trouble:new numbers and ids in changes": new_values,
        "trouble:text in arguments": sum(map(len, texts)),
        "trouble:calls with the same arguments": len(texts) - len(set(texts)),
    }
    _add_counts(found, counts)
    if asked:
        unused = asked - tokens("\n".join(starts)[:_MAX_TEXT_CHARS])
        _add_share(found, "amount:of the request's words in arguments", len(asked) - len(unused), len(asked))
        _add_counts(found, {"trouble:of the request's values left unused": _count_values(unused)})


def _add_answer(found: Found, run: Run, answer: Step, asked: set[str]) -> None:
    text = answer.output or ""
    words = telling(tokens(text[:_MAX_TEXT_CHARS]))
    new = run.unseen(answer, words)
    counts = {
        "amount:text in the answer": len(text),
        "trouble:new words in the answer": len(new),
        "amount:new numbers and ids in the answer": _count_values(new),
    }
    _add_counts(found, counts)
    _add_share(found, "amount:of the answer made of new words", len(new), len(words))
    _add_share(found, "amount:of the request's words in the answer", len(asked & words), len(asked))
    if "?" in text[-_EDGE_CHARS:]:
        found["warning:the answer ends in a question"] = 1.0
    ends = fold(text, _EDGE_CHARS)
    for entry, name in _ANSWER_WORDING.items():
        if WORDING[entry].occurs_in(ends):
            found[name] = 1.0


def _add_tools(found: Found, run: Run, empty: Set[Call]) -> None:
    calls = [call for call in run.work if call.name in run.real_tools]
    if not calls:
        return
    times: dict[str, int] = {}
    for call in calls:
        times[call.name] = times.get(call.name, 0) + 1
    for name, count in times.items():
        found[f"tool:{name}"] = round(1 + math.log(count) / 2, 2) if count > 1 else 1.0
    before = "(start)"
    for call in calls:
        found[f"sequence:{before} > {call.name}"] = 1.0
        before = call.name
    found[f"sequence:{before} > (end)"] = 1.0
    for call in calls[-_MAX_CALLS:]:
        if run.failed(call):
            found[f"failing:{call.name}"] = 1.0
        if call in empty:
            found[f"empty:{call.name}"] = 1.0
        if (definition := run.definitions.get(call.name)) and isinstance(call.arguments, dict):
            for name in islice(call.arguments, _MAX_ARGUMENTS):
                if isinstance(name, str) and is_in_schema(name, definition):
                    found[f"argument:{call.name}.{name}"] = 1.0
