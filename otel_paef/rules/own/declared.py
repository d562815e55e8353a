"""Turns a rule that is declared in the settings into one like ours.

What later turns need from a call is worked out when that call is seen, and kept as a note in the run's
memory. The calls that a prompt repeats count too, and only they can give a result to a later turn.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from otel_paef.common.lazy import lazy
from otel_paef.dialects.loose import shown
from otel_paef.facts.repeated_calls import repeated_calls
from otel_paef.model.finding import DOUBTFUL, FAULTY
from otel_paef.model.step import as_text
from otel_paef.model.vocabulary import ToolState
from otel_paef.rules.api import Call, Category, Problem, Report, Rule, Run, Undecided
from otel_paef.rules.own.conditions import CALL_VARIABLES, Condition
from otel_paef.rules.own.declaration import DeclaredRule, EarlierCall, Names, RuleError, listed
from otel_paef.rules.own.names import is_tool, lookalike

Key = tuple[str, ...]
"""The values of some fields of a call, by which calls are paired or counted."""
_ANY: Key = ("", "any")
"""The key of an earlier call whose fields are unknown, and which may therefore match any call."""


def compile_rule(name: str, declared: DeclaredRule) -> Rule:
    compiled = _Compiled(name, declared)
    problems = tuple(compiled.problems.values())
    return Rule(
        name, declared.title or "", problems, lambda run: _Pass(compiled, run).reports(), declared.named_tools
    )


class _Lookup:
    """Recognises the earlier calls that `after` or a name in `given` describes."""

    def __init__(self, declared: EarlierCall, *keys: str) -> None:
        self.tools, self.fields = declared.tool, declared.shared_fields
        self.where = Condition(declared.where, (*keys, "where")) if declared.where else None
        self.names = " or ".join(f"`{tool}`" for tool in listed(self.tools))

    def __str__(self) -> str:
        same = f" for the same {_quoted(self.fields)}" if self.fields else ""
        return f"{self.names} call{same}" + (f" where `{self.where.source}`" if self.where else "")


class _Compiled:
    def __init__(self, name: str, declared: DeclaredRule) -> None:
        self.declared = declared
        self.identity = repr((name, declared.after, declared.within))
        """Notes that were made under another `after` say nothing about this one."""
        self.name = name
        keys = ("rules", name)
        for variable in declared.given:
            if variable in CALL_VARIABLES or not (variable.isascii() and variable.isidentifier()):
                raise RuleError(f"{variable} cannot be the name of a result", *keys, "given", variable)
        self.given = {each: _Lookup(call, *keys, "given", each) for each, call in declared.given.items()}
        self.after = _Lookup(declared.after, *keys, "after") if declared.after else None
        sources = {"when": declared.when, "require": declared.require, "never": declared.never}
        self.conditions = {
            clause: Condition(source, (*keys, clause), declared.given)
            for clause, source in sources.items()
            if source is not None
        }
        title = _literal(declared.title or f"breaks the rule `{name}`")
        self.problems = {
            clause: Problem(title, "{tool} " + _literal(evidence), declared.category or category)
            for clause, evidence, category in self._clauses()
        }

    def _clauses(self) -> Iterator[tuple[str, str, Category]]:
        limit, per = self.declared.at_most, listed(self.declared.per)
        if self.after:
            yield "after", f"was called with no earlier {self.after}.", Category.PREREQUISITE_SKIP
        if required := self.conditions.get("require"):
            yield "require", f"was called although `{required.source}` is false.", Category.VALUE_ERROR
        if forbidden := self.conditions.get("never"):
            yield "never", f"was called although `{forbidden.source}` is true.", Category.SCOPE_ERROR
        if limit == 0:
            yield "at_most", "was called, which is not allowed.", Category.SCOPE_ERROR
        elif limit:
            often = "once" if limit == 1 else f"{limit} times"
            same = f" for the same {_quoted(per)}" if per else ""
            yield "at_most", f"was called more than {often}{same}.", Category.SUBOPTIMAL_SEQUENCE


class _Pass:
    """One rule's pass over one run's calls, in order."""

    def __init__(self, rule: _Compiled, run: Run) -> None:
        self._rule, self._declared, self._run = rule, rule.declared, run
        self._run_only = rule.declared.within == "run"
        self._knows_past = rule.after is not None and run.memory.watched_from_start(
            rule.identity, this_run_only=self._run_only
        )
        self._allowing: dict[Key, Call] = {}
        """The first call that meets `after`, or that may have."""
        self._passed: set[Call] = set()
        """The calls that come before the one at hand."""
        self._results: dict[tuple[str, Key], Any] = {}
        self._counts: Counter[Key] = Counter()
        self._repeated_counts: Counter[Key] = Counter()
        self._doubts: dict[Undecided, None] = {}

    def reports(self) -> Iterator[Report | Undecided]:
        run, declared, calls = self._run, self._declared, self._run.calls
        checked = {call for call in calls if self._is_checked(call)}
        if checked and not self._run_only and (declared.after or declared.given or declared.at_most):
            self._recall(repeated_calls(run))
        for call in calls:
            if not run.failed(call):
                self._learn_permission(call)
        for call in calls:
            took_effect = run.assessments[call].state not in (None, ToolState.FAILED)
            if call in checked:
                # An attempt that failed or never ran did no harm.
                score = max(declared.severity.score, FAULTY if took_effect else DOUBTFUL)
                step = call.asker or call.step
                for clause in self._broken_clauses(call, took_effect):
                    yield self._rule.problems[clause].at(step, call, score=score)
            if not run.failed(call):
                self._learn_results(call)
            self._passed.add(call)
        for key, call in self._allowing.items():
            run.memory.note(call.step, self._rule.identity, *key)
        yield from self._doubts

    def _is_checked(self, call: Call) -> bool:
        declared, run = self._declared, self._run
        return (
            _is_named(call, declared.tool)
            and declared.service in (None, run.service)
            and declared.agent in (None, call.step.agent or run.agent)
        )

    def _recall(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if self._declared.at_most and self._is_checked(call) and self._holds("when", call):
                key = self._key(call, listed(self._declared.per))
                self._repeated_counts.update([] if key is None else [key])
            self._learn_permission(call)
            self._learn_results(call)
            self._passed.add(call)

    def _learn_permission(self, call: Call) -> None:
        after = self._rule.after
        may_be_meant = after and (_is_named(call, after.tools) or self._misspelling_of(call, after))
        if after and may_be_meant and self._meets(after, call) is not False:
            key = self._key(call, after.fields.values(), or_result=True)
            self._allowing.setdefault(_ANY if key is None else key, call)

    def _learn_results(self, call: Call) -> None:
        for name, lookup in self._rule.given.items():
            if _is_named(call, lookup.tools) and self._meets(lookup, call):
                key = self._key(call, lookup.fields.values(), or_result=True)
                if key is not None:
                    self._results[name, key] = _result(call)

    def _misspelling_of(self, call: Call, after: _Lookup) -> str | None:
        """The name in `after` that is much like this call's, if nothing shows that such a tool exists.

        The call then gets the benefit of the doubt. A run that calls neither breaks the rule either way.
        """
        if _is_named(call, self._declared.named_tools):
            return None
        unknown = (tool for tool in listed(after.tools) if tool not in self._run.real_tools)
        return next((tool for tool in unknown if lookalike(tool, [call.name])), None)

    def _broken_clauses(self, call: Call, took_effect: bool) -> Iterator[str]:
        if not self._holds("when", call):
            return
        if self._rule.after and self._lacks_earlier_call(call, self._rule.after):
            yield "after"
        if self._holds("require", call) is False:
            yield "require"
        if "never" in self._rule.conditions and self._holds("never", call):
            yield "never"
        limit = self._declared.at_most
        if limit == 0 or (limit and took_effect and self._count(call) > limit):
            yield "at_most"

    def _lacks_earlier_call(self, call: Call, after: _Lookup) -> bool:
        key = self._key(call, after.fields)
        if key is None:
            return False
        for candidate in (key, _ANY):
            earlier = self._allowing.get(candidate)
            if earlier and earlier in self._passed and not _ran_together(earlier, call):
                if tool := self._misspelling_of(earlier, after):
                    self._doubts[Undecided(f"`{tool}` may be misspelt, as a tool much like it ran")] = None
                return False
            if self._noted(self._rule.identity, *candidate):
                return False
        if doubt := self._doubt_about_lack(call, after, key):
            self._doubts[Undecided(doubt)] = None
        return not doubt

    def _doubt_about_lack(self, call: Call, after: _Lookup, key: Key) -> str | None:
        """Why it proves nothing that no earlier call was seen, if it does not."""
        if not self._knows_past:
            return "some earlier turns or steps were not seen"
        others = filter(None, (self._allowing.get(key), self._allowing.get(_ANY)))
        if any(self._may_be_mistimed(other, call) for other in others):
            return "the two calls were timed by different clocks, too closely to tell which came first"
        if self._lacks_tool:
            return f"the agent is offered no tool named {after.names}"
        return None

    def _may_be_mistimed(self, other: Call, call: Call) -> bool:
        """Whether only the clocks of two processes say that `other` did not come first."""
        position = self._run.position
        if other.asker and call.reader and position[other.asker] >= position[call.reader]:
            return False
        return other.step.resource != call.step.resource and other.step.may_end_before(call.step)

    @lazy
    def _lacks_tool(self) -> bool:
        """Whether the tool in `after` is neither among the recorded definitions nor among the calls."""
        run, after = self._run, self._rule.after
        if not (after and run.definitions):
            return False
        names = {*run.definitions, *(call.name for call in run.calls)}
        return not any(is_tool(name, tool) for name in names for tool in listed(after.tools))

    def _count(self, call: Call) -> int:
        """How many such calls have succeeded, with this one."""
        key = self._key(call, listed(self._declared.per))
        if key is None:
            return 0
        self._counts[key] += 1
        self._run.memory.note(call.step, self._rule.name, *key)
        # The memory and the prompt may both know of an earlier call.
        return self._counts[key] + max(self._noted(self._rule.name, *key), self._repeated_counts[key])

    def _noted(self, *words: str) -> int:
        return self._run.memory.count(*words, this_run_only=self._run_only)

    def _holds(self, clause: str, call: Call) -> bool | None:
        """Whether a clause holds: True if the rule does not have it, and None if it is undecided."""
        if (condition := self._rule.conditions.get(clause)) is None:
            return True
        given = {name: self._given(name, call) for name in self._rule.given if name in condition.variables}
        return self._decide(condition, call, given)

    def _given(self, name: str, call: Call) -> Any:
        lookup = self._rule.given[name]
        if (key := self._key(call, lookup.fields)) is None:
            return None
        if (name, key) not in self._results:
            self._doubts[Undecided(f"`{name}` has no value, as there is no earlier {lookup}")] = None
        return self._results.get((name, key))

    def _meets(self, lookup: _Lookup, call: Call) -> bool | None:
        return self._decide(lookup.where, call, {}) if lookup.where else True

    def _decide(self, condition: Condition, call: Call, given: dict[str, Any]) -> bool | None:
        own = {
            "args": _arguments(call),
            "result": _result(call),
            "tool": call.name,
            "agent": call.step.agent or self._run.agent or None,
            "request": self._run.user_message(call.step) or None,
        }
        outcome = condition.holds(own | given)
        if isinstance(outcome, bool):
            return outcome
        self._doubts[outcome] = None
        return None

    def _key(self, call: Call, fields: Iterable[str], or_result: bool = False) -> Key | None:
        """The values of a call's fields, as a key. None when one of them is not there."""
        values = []
        for field in fields:
            value = _field(_arguments(call), field)
            if value is None and or_result:
                value = _field(_result(call), field)
            if value is None:
                recorded = _arguments(call) is not None
                reason = f"there is no field `{field}`" if recorded else "`args` is not in the telemetry"
                self._doubts[Undecided(reason)] = None
                return None
            values.append(str(as_text(value)).strip().casefold())
        return tuple(values)


def _is_named(call: Call, tools: Names) -> bool:
    return any(is_tool(call.name, tool) for tool in listed(tools))


def _ran_together(earlier: Call, call: Call) -> bool:
    """Whether one model call asked for both, and the second did not wait for the first."""
    if not (earlier.tool and call.tool and call.asker and earlier.asker is call.asker):
        return False
    return earlier.tool.end_ns > call.tool.start_ns


def _arguments(call: Call) -> dict[str, Any] | None:
    """A call's arguments, if they are an object.

    Arguments that are not an object were cut off, or replaced by a placeholder.
    """
    return call.arguments if isinstance(call.arguments, dict) else None


def _result(call: Call) -> Any:
    is_cut_text = isinstance(call.value, str) and call.tool is not None and call.tool.lossy
    return None if call.cut or is_cut_text or call.result is None else call.value


def _field(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return shown(value)


def _quoted(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
