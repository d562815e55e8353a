"""`after` fails a call only when it is certain that the earlier one was not made."""

import pytest

from otel_paef.assembly.conversation import MISSING_TURN
from otel_paef.core import stages
from otel_paef.rules.own.declaration import DeclaredRule, EarlierCall
from otel_paef.testing import Agent
from otel_paef.testing.spans import SECOND
from otel_paef.verdicts.settings import EvaluationSettings

RULE = DeclaredRule("refund", after=EarlierCall("verify"))


def outcome(agent):
    agent.say("That is all.")
    marks = agent.evaluate(rules={"own": RULE})
    return "fired" if marks.fired else marks.undecided.get("own", "quiet")


def turn_outcomes(tools, rules, forgotten=False):
    """Each turn calls one tool, under its own rules, and sends the model no history."""
    left, outcomes = [MISSING_TURN] if forgotten else [], []
    for number, (tool, in_force) in enumerate(zip(tools, rules, strict=True), 1):
        agent = Agent(f"Request {number}.")
        agent.root.attributes["gen_ai.conversation.id"] = "conversation"
        agent.call(tool, {}, "done")
        agent.say("That is all.")
        trace = stages.Trace(number.to_bytes(16), [s.record() for s in agent.spans], turns=tuple(left))
        inspection = stages.inspect(trace, stages.Context(EvaluationSettings(rules=in_force), b"key"))
        left.append(inspection.turn)
        outcomes.append(inspection.rule_audit and inspection.rule_audit.results[0].outcome)
    return outcomes


def shift(span, seconds, service):
    span.start, span.end, span.service = (
        span.start + int(seconds * SECOND),
        span.end + int(seconds * SECOND),
        service,
    )


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        (("refund", "check_customer"), "the agent is offered no tool named `verify`"),
        (("refund", "check_customer", "verify"), "fired"),
        ((), "fired"),
    ],
)
def test_a_tool_that_is_not_on_offer_cannot_be_asked_of_the_agent(offered, expected):
    agent = Agent(tools={tool: {} for tool in offered})
    agent.call("check_customer", {}, "verified")
    agent.call("refund", {}, "done")
    assert outcome(agent) == expected


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("behind", [1.5, 4])
def test_a_clock_that_is_behind_fails_no_verified_customer(content, at_once, behind):
    agent = Agent(content=content)
    if at_once:
        _, requests = agent.ask(("verify", {}), ("refund", {}))
        _, refund = (agent.run(request, "done") for request in requests)
    else:
        agent.call("verify", {}, "verified")
        _, refund = agent.call("refund", {}, "done")
    shift(refund, -behind, "another pod")
    assert outcome(agent) != "fired"


def test_the_prompts_outrank_any_clock():
    agent = Agent()
    agent.call("verify", {}, "verified")
    _, refund = agent.call("refund", {}, "done")
    shift(refund, -4, "")
    assert outcome(agent) == "quiet"


def test_a_python_rule_sees_calls_in_the_order_that_the_prompts_prove(tmp_path):
    (tmp_path / "rules.py").write_text(
        "from otel_paef.rules.api import Problem, rule\n"
        "EARLY = Problem('refunds first', 'The refund came first.')\n"
        "@rule(EARLY)\n"
        "def order(run):\n"
        "    if run.calls[0].name == 'refund':\n"
        "        yield EARLY.at(run.calls[0].step)\n"
    )
    (tmp_path / "paef.yaml").write_text("evaluation: {rule_files: [rules.py]}")
    agent = Agent()
    agent.call("verify", {}, "verified")
    _, refund = agent.call("refund", {}, "done")
    shift(refund, -4, "another pod")
    assert not agent.evaluate(tmp_path / "paef.yaml").fired


@pytest.mark.parametrize(("content", "service"), [(True, "another pod"), (False, "")])
def test_the_prompts_or_a_single_clock_prove_the_wrong_order(content, service):
    agent = Agent(content=content)
    _, refund = agent.call("refund", {}, "done")
    agent.call("verify", {}, "verified")
    shift(refund, 0, service)
    assert outcome(agent) == "fired"


@pytest.mark.parametrize(
    ("in_force", "expected"),
    [
        ([True, True, True], "fired"),
        ([False, False, True], "undecided"),
        ([False, True, True], "undecided"),
        ([True, False, True], "undecided"),
    ],
)
def test_the_rule_must_have_seen_every_turn(in_force, expected):
    rules = [{"own": RULE} if each else {} for each in in_force]
    assert turn_outcomes(["greet", "greet", "refund"], rules)[-1] == expected


@pytest.mark.parametrize(("forgotten", "expected"), [(True, "undecided"), (False, "fired")])
def test_a_turn_after_forgotten_ones_is_not_the_first(forgotten, expected):
    assert turn_outcomes(["refund"], [{"own": RULE}], forgotten) == [expected]
