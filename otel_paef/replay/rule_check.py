"""Decides on a new step with the rule that failed the run.

The case's messages and the new step are rebuilt as a run, and the rules read that. No tool runs, so a call
has a result only where the recorded run made the same one. A quiet rule proves a fix only if it had
something to look at: it must find the recorded fault in such a run, and the new step must be the same kind
of deed, the one that the rule asks for, or one that the run shows to succeed.
"""

from typing import NamedTuple

from otel_paef.cases.case_file import Case, CaseProblem
from otel_paef.cases.chat import ChatMessage
from otel_paef.common.errors import InputError
from otel_paef.core import stages
from otel_paef.model.finding import FAULTY, Finding
from otel_paef.model.vocabulary import StepType, TraceVerdict
from otel_paef.replay.outcome import SAME_AS_GOOD_RUN, TrialOutcome, TrialResult
from otel_paef.replay.prompt import Prompt
from otel_paef.rules.arguments import invalid_arguments, unknown_tool
from otel_paef.rules.endings import no_answer
from otel_paef.rules.loops import stuck_loop
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.testing.agent import Agent, Request
from otel_paef.testing.marks import Marks
from otel_paef.testing.spans import TRACE_ID
from otel_paef.verdicts.settings import EvaluationSettings

_KEY = b"replay"
_LOOP_ROUNDS = 3


class _Reading(NamedTuple):
    """What the rules make of one step."""

    findings: list[Finding]
    """On the step and on the calls that it asks for."""
    is_unclear: bool

    def faults(self) -> list[Finding]:
        """What is wrong with the step.

        A call that breaks its schema counts too, since no result shows that the tool took it.
        """
        return [f for f in self.findings if f.score <= FAULTY or f.rule == invalid_arguments.name]


class RuleCheck:
    def __init__(self, problem: CaseProblem, settings: EvaluationSettings) -> None:
        rules = {rule.name: rule for rule in (*BUILT_IN_RULES, *settings.own_rules)}
        if problem.check not in rules or problem.check in settings.disabled_checks:
            raise InputError(f"these cases failed the rule `{problem.check}`; give a --config that has it on")
        self._problem = problem
        self._context = stages.Context(settings, _KEY, {})
        self._wanted_tools = {problem.tool, *rules[problem.check].tools}
        self._recorded: dict[str, _Reading] = {}

    def decide(self, prompt: Prompt, step: ChatMessage, was_cut_off: bool) -> TrialOutcome:
        case = prompt.case
        if case.id not in self._recorded:
            recorded = Prompt(case, case.instructions, case.tools)
            self._recorded[case.id] = self._read(recorded, case.step, case.was_cut_off)
        before, now = self._recorded[case.id], self._read(prompt, step, was_cut_off)
        is_failure, found_before = case.role == "failure", self._problem_in(before)
        if (found := self._problem_in(now)) and (is_failure or not found_before):
            return TrialOutcome(TrialResult.FAILS, found.evidence)
        known = {finding.rule for finding in before.faults()}
        if other := next((fault for fault in now.faults() if fault.rule not in known), None):
            return TrialOutcome(TrialResult.FAILS, other.evidence)
        if step.does_the_same_as(case.step) and was_cut_off == case.was_cut_off:
            if not is_failure:
                return SAME_AS_GOOD_RUN
            if not found_before:  # else the new instructions or tools have made it right
                return TrialOutcome(TrialResult.FAILS, "It does what the failed run did.")
        if is_failure and not found_before:
            return TrialOutcome(
                TrialResult.UNDECIDED, "The rule needs the rest of the run, which one step cannot give."
            )
        if now.is_unclear or any(finding.rule == self._problem.check for finding in now.findings):
            return TrialOutcome(
                TrialResult.UNDECIDED, "The rule cannot tell whether the new step has the problem."
            )
        if self._is_comparable(case, step):
            return TrialOutcome(TrialResult.PASSES, "The rule finds nothing in the new step.")
        deed = "calls another tool" if step.calls else "replies and calls no tool"
        return TrialOutcome(TrialResult.UNDECIDED, f"It now {deed}, and what follows from that is not known.")

    def _problem_in(self, reading: _Reading) -> Finding | None:
        """The rule's finding on the new step.

        With no result to go by, a rule may give only a weak signal. It counts on the same argument.
        """
        own = (finding for finding in reading.findings if finding.rule == self._problem.check)
        return next((f for f in own if f.score <= FAULTY or self._is_on_same_argument(f)), None)

    def _is_on_same_argument(self, finding: Finding) -> bool:
        """Whether a finding is about the case's argument.

        A tool or an argument that the run's definitions lack has no name.
        """
        pairs = (finding.tool, self._problem.tool), (finding.argument, self._problem.argument)
        return finding.scored_as is StepType.PARAMGEN and all(a == b or not (a and b) for a, b in pairs)

    def _is_comparable(self, case: Case, step: ChatMessage) -> bool:
        check = self._problem.check if case.role == "failure" else None
        if not step.calls:
            return not case.step.calls or check == stuck_loop.name
        wanted = case.step.tool_names | (self._wanted_tools if check else set())
        is_known_to_work = all(s and not (s.is_error or s.before_step) for s in case.results_of(step.calls))
        return bool(step.tool_names & wanted) or is_known_to_work or check == unknown_tool.name

    def _read(self, prompt: Prompt, step: ChatMessage, was_cut_off: bool) -> _Reading:
        agent = _rebuilt(prompt)
        first = len(agent.spans)
        if not step.calls:
            agent.say(step.content or "")
        # A loop shows only once it has gone round, and a model that learns nothing new does the same again.
        elif self._problem.check == stuck_loop.name and any(map(step.does_the_same_as, prompt.case.messages)):
            for _ in range(_LOOP_ROUNDS):
                _call(agent, prompt, step)
        else:
            _call(agent, prompt, step)
        if was_cut_off:
            agent.spans[first].attributes["gen_ai.response.finish_reasons"] = ["length"]
        trace = stages.Trace(TRACE_ID, [span.record() for span in agent.spans])
        marks = Marks(stages.evaluate(trace, self._context))
        new = {span.id for span in agent.spans[first:]}
        assert marks.evaluation
        findings = [f for result in marks.evaluation.steps if result.span_id in new for f in result.findings]
        if step.calls:  # the rebuilt run stops here, and the real one would go on
            findings = [finding for finding in findings if finding.rule != no_answer.name]
        is_unclear = self._problem.check in marks.undecided | marks.errors
        return _Reading(findings, is_unclear or (not step.calls and marks.verdict is TraceVerdict.UNKNOWN))


def _rebuilt(prompt: Prompt) -> Agent:
    """The run up to the case's step."""
    case, instructions, tools = prompt
    agent = Agent(tools={tool.name: tool.parameters for tool in tools}, name=case.agent, service=case.service)
    agent.history.clear()
    if instructions:
        agent.instruct(instructions)
    requests: dict[str | None, Request] = {}
    for message in case.messages:
        text = message.content or ""
        if message.calls:
            requests |= zip((call.id for call in message.calls), _ask(agent, message), strict=True)
        elif message.role == "assistant":
            agent.say(text)
        elif message.role == "system":
            agent.instruct(text)
        elif message.role == "tool" and message.tool_call_id in requests:
            agent.run(requests[message.tool_call_id], text, text if message.is_error else None)
        else:
            agent.user(text)
    return agent


def _call(agent: Agent, prompt: Prompt, step: ChatMessage) -> None:
    """Makes the step's calls, each with its result if that is known."""
    offered = {tool.name for tool in prompt.tools}
    for request, seen in zip(_ask(agent, step), prompt.case.results_of(step.calls), strict=True):
        if request["name"] not in offered:
            agent.run(request, error="Unknown tool")
        elif seen:
            agent.run(request, seen.result, seen.result if seen.is_error else None)


def _ask(agent: Agent, message: ChatMessage) -> list[Request]:
    return agent.ask(*((call.name, call.arguments) for call in message.calls), thought=message.content)[1]
