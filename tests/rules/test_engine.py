"""The API that every rule uses, and what the engine guarantees around it."""

import networkx as nx
import pytest

from otel_paef.core import inspector
from otel_paef.rules.api import Problem, rule
from otel_paef.rules.engine import apply_rules, read_only
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.testing import Agent
from tests.support.scenarios import EXAMPLES, play

UNCHECKED = Problem("calls {tool} with {argument} unchecked", "{tool} ran before any check.")


def fired(scenario):
    evaluation = play(scenario).evaluate().evaluation
    assert not evaluation.rule_errors
    return {check for step in evaluation.steps for check in step.checks}


@pytest.mark.parametrize("name", [each.name for each in BUILT_IN_RULES])
def test_each_rule_fires_in_its_example_and_not_in_its_near_miss(name):
    assert name in fired(EXAMPLES[name]["fires"]) - fired(EXAMPLES[name]["quiet"])


@pytest.fixture(autouse=True)
def rules_may_change_nothing(monkeypatch):
    """In the product only users' rules are guarded, so here ours are held to the same."""

    def apply_guarded(run, *arguments):
        with read_only(run):
            return apply_rules(run, *arguments)

    monkeypatch.setattr(inspector, "apply_rules", apply_guarded)


@pytest.fixture
def evaluate_with(monkeypatch):
    def evaluate(find):
        monkeypatch.setattr(inspector, "BUILT_IN_RULES", (rule(UNCHECKED)(find), *BUILT_IN_RULES))
        agent = Agent("Refund 40.")
        agent.call("refund", {"amount": 40}, "done")
        agent.say("It is on", "length")
        return agent.evaluate().evaluation

    return evaluate


def test_a_finding_is_made_from_typed_fields(evaluate_with):
    def unchecked(run):
        (call,) = run.calls
        earlier = nx.ancestors(run.graph, call.step.span_id)
        rests_on = [step for step in run.steps if step.span_id in earlier]
        yield UNCHECKED.at(call.step, call, argument="amount", rests_on=rests_on)

    model, tool, _ = evaluate_with(unchecked).steps
    found = tool.failure
    assert (found.rule, found.tool, found.argument) == ("unchecked", "refund", "amount")
    assert (found.title, found.rests_on) == ("calls `refund` with `amount` unchecked", (model.span_id,))


def test_content_that_is_passed_as_a_name_is_left_out(evaluate_with):
    def careless(run):
        yield UNCHECKED.at(run.steps[0], tool=run.request, argument=run.request)

    assert evaluate_with(careless).steps[0].failure.title == "calls a tool with an argument unchecked"


def raises_late(run):
    yield UNCHECKED.at(run.steps[0])
    raise KeyError(run.request)


def quotes_content(run):
    yield Problem("quotes", f"It said {run.request}").at(run.steps[0])


def changes_a_step(run):
    run.steps[0].output = ""
    return ()


def adds_an_edge(run):
    run.graph.add_edge(run.steps[0].span_id, run.steps[2].span_id)
    return ()


def takes_unknown_for_no(run):
    return [UNCHECKED.at(call.step) for call in run.calls if not run.refused(call)]


@pytest.mark.parametrize(
    "find", [raises_late, quotes_content, changes_a_step, adds_an_edge, takes_unknown_for_no]
)
def test_a_faulty_rule_costs_only_its_own_findings(evaluate_with, find):
    evaluation = evaluate_with(find)
    assert evaluation.rule_errors == (find.__name__,)
    assert [step.checks for step in evaluation.steps] == [(), (), ("cut_off",)]


def test_a_title_cannot_hold_what_differs_between_occurrences():
    with pytest.raises(ValueError, match="count"):
        Problem("loops {count} times", "It loops.")


@pytest.mark.parametrize(
    "answer",
    [
        {"raises": "Tool mail_ann_lee is unavailable"},
        {"raises": "Unsupported tool: mail_ann_lee"},
        {"raises": "Herramienta desconocida"},
        {"raises": "no route for mail_ann_lee"},
        {"gives": "Tool mail_ann_lee is unavailable"},
        {"gives": {"message": "the tool mail_ann_lee is not here"}},
    ],
)
@pytest.mark.parametrize("tools", [[], ["send_mail"]])
def test_a_tool_name_that_the_model_made_up_is_never_repeated(answer, tools):
    marks = play({"tools": tools, "steps": [{"call": "mail_ann_lee", **answer}]}).evaluate()
    assert "ann_lee" not in repr(marks.evaluation)


def test_the_target_of_a_failed_hand_off_is_not_repeated():
    marks = play({"steps": [{"call": "transfer_to_ann_lee", "raises": "no such agent"}]}).evaluate()
    assert "ann_lee" not in repr(marks.evaluation)


@pytest.mark.parametrize(
    ("error", "is_named"), [("got an unexpected keyword argument 'lee_id'", False), ("not found", True)]
)
def test_with_no_schema_an_argument_is_named_unless_the_tool_rejects_the_arguments(error, is_named):
    agent = Agent("Where is my order?")
    asker, _ = agent.call("get_order", {"lee_id": "AB-4471902"}, error=error)
    marks = agent.evaluate()
    assert "invented_argument" in marks.checks(asker)
    assert ("lee_id" in repr(marks.evaluation)) is is_named


@pytest.mark.parametrize("name", ["Search the web", "注文を検索", "mcp__" + "warehouse_" * 8])
@pytest.mark.parametrize("is_offered", [True, False])
def test_a_real_tool_is_named_whatever_its_name(name, is_offered):
    scenario = {"tools": [name] * is_offered, "steps": [{"call": name, "raises": "timed out"}]}
    tool = play(scenario).evaluate().evaluation.steps[1]
    assert (tool.name, tool.failure.title) == (name, f"times out on `{name}`")
