import pytest

from otel_paef.common.errors import InputError
from otel_paef.config.loading import load_settings
from otel_paef.facts.tool_contract import missing_fields
from otel_paef.model.step import Kind, ToolCall
from otel_paef.model.vocabulary import StepType
from otel_paef.rules.workflows import ExpectedStep, Workflow, declared, departure
from otel_paef.verdicts.settings import EvaluationSettings
from tests.judge.support import Sketch, capture
from tests.judge.test_commands import analyze, spans_in, top_of
from tests.support.sink import attributes_of

STEPS = {
    "find": None,
    "check": ExpectedStep(after=("find",), optional=True),
    "refund": ExpectedStep(after=("find", "check"), max_calls=1),
}


def calling(*tools):
    sketch = Sketch()
    for tool in tools:
        sketch.call(tool)
    return sketch


def departs(graph, *workflows):
    return departure(graph, EvaluationSettings(workflows=workflows or (Workflow(STEPS),)))


@pytest.mark.parametrize(
    ("tools", "sentence"),
    [
        ("find check refund", None),
        ("find find refund find", None),
        ("find check", "The run never calls `refund`, which the workflow expects."),
        ("find refund check", "Step 0000000000000004 calls `refund` before `check` has finished."),
        ("find refund refund", "The run calls `refund` 2 times; the workflow allows 1."),
        ("find email_ann refund", "Step 0000000000000004 calls a tool that the workflow does not list."),
    ],
)
def test_departures(tools, sentence):
    assert departs(calling(*tools.split()).graph()) == sentence


def test_what_a_part_lacks_is_no_departure():
    assert departs(calling("refund", "find").graph(complete=False)) is None
    assert departs(calling("find").graph(complete=False)) is None
    assert departs(calling("email").graph(complete=False))


def test_a_pause_or_a_call_without_a_span_is_no_missing_step():
    paused, unrecorded = calling("find"), calling("find")
    paused.add(StepType.EXEC, Kind.TOOL, name="check", interrupted=True)
    unrecorded.add(StepType.TOOLSEL, Kind.MODEL, calls=[ToolCall("a", "refund", {})])
    assert departs(paused.graph()) is None
    assert departs(unrecorded.graph()) is None


def test_other_tools_and_hand_offs_can_pass():
    assert departs(calling("find", "email", "refund").graph(), Workflow(STEPS, other_tools=True)) is None
    sketch = calling("find", "refund")
    sketch.add(StepType.EXEC, Kind.TOOL, name="transfer_to_billing", handoff=True)
    assert departs(sketch.graph()) is None


def test_a_workflow_covers_only_its_service_and_agent():
    sketch = calling("find", "refund")
    sketch.add(StepType.EXEC, Kind.TOOL, name="invoice", agent="billing")
    graph = sketch.graph()
    assert (
        departs(graph, Workflow(STEPS, agent="support"), Workflow({"invoice": None}, agent="billing")) is None
    )
    assert departs(graph, Workflow(STEPS, agent="support"), Workflow(STEPS, agent="billing"))
    assert declared(graph, EvaluationSettings(workflows=(Workflow(STEPS, service="shop"),)))
    assert not declared(graph, EvaluationSettings(workflows=(Workflow(STEPS, service="bank"),)))


def test_workflows_of_one_agent_are_alternatives():
    alternatives = Workflow({"track": None}), Workflow(STEPS)
    assert departs(calling("track").graph(), *alternatives) is None
    assert "`refund`" in departs(calling("find").graph(), *alternatives)


def test_missing_fields():
    result = {"count": 0, "note": "", "eta": None, "empty": [], "orders": [{"id": 1, "sku": "a"}, {"id": 2}]}
    present = ["count", "note", "empty", "empty.id", "orders.id"]
    absent = ["eta", "eta.day", "status", "orders.sku", "count.total"]
    assert missing_fields(result, present + absent) == absent


@pytest.mark.parametrize(
    ("yaml", "cause"),
    [
        ("workflows: [{steps: {a: {after: [b]}}}]", "does not list"),
        ("workflows: [{steps: {a: {after: [b]}, b: {after: [a]}}}]", "cycle"),
        ("workflows: [{steps: {a: {afterr: [b]}}}]", "afterr"),
        ("tools: {a: {required_fields: ['orders[0].id']}}", "dotted path"),
    ],
)
def test_a_bad_declaration_names_its_cause(yaml, cause, tmp_path):
    (tmp_path / "paef.yaml").write_text(f"evaluation:\n  {yaml}\n")
    with pytest.raises(InputError, match=cause):
        load_settings(tmp_path / "paef.yaml")


def analyzed_with(yaml, folder):
    (folder / "paef.yaml").write_text(f"evaluation:\n  {yaml}\n")
    traces, _ = capture("pydantic_ai", "wrong_value_chosen")
    return spans_in(analyze(folder, traces, "--config", str(folder / "paef.yaml"))[0])


@pytest.mark.parametrize(
    ("workflow", "departed"),
    [
        ("steps: {get_order: , get_shipping: {after: [get_order]}}", False),
        ("steps: {get_shipping: , get_order: {after: [get_shipping]}}", True),
        ("service: another, steps: {refund: }", None),
    ],
)
def test_a_departure_is_a_signal_and_no_failure(workflow, departed, tmp_path):
    top = top_of(analyzed_with(f"workflows: [{{{workflow}}}]", tmp_path))
    assert top.get("paef.workflow.departed") is departed
    assert ("paef.workflow.departure" in top) == bool(departed)
    assert top["paef.trace.verdict"] == "ok"


@pytest.mark.parametrize(("field", "state"), [("carrier", "success"), ("signed_by", "partial")])
def test_a_missing_required_field_makes_a_call_partial(field, state, tmp_path):
    spans = analyzed_with(f"tools: {{get_shipping: {{required_fields: [{field}]}}}}", tmp_path)
    [tool] = [found for found in map(attributes_of, spans) if found.get("gen_ai.tool.name") == "get_shipping"]
    assert tool["paef.tool.state"] == state
