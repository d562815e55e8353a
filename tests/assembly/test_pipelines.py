"""Hand-built graphs, structured answers and resumed runs."""

import pytest

from otel_paef.testing import Agent
from otel_paef.testing.spans import SECOND

LOAN = {"type": "object", "required": ["book_id", "due"]}
RECORD = {"book_id": "BK-4471", "due": "2027-01-14"}


def run_tool(agent, arguments, error):
    return agent.run({"name": "get_loan", "id": None, "arguments": arguments}, error=error)


@pytest.mark.parametrize("name", ["final_result", "Loan"])
@pytest.mark.parametrize(("second", "verdict"), [(RECORD, "recovered"), ({"book_id": "BK-9923"}, "failed")])
def test_a_structured_answer_may_be_sent_back_and_is_checked(name, second, verdict):
    agent = Agent(tools={"get_loan": {}, name: LOAN})
    agent.call("get_loan", {}, RECORD)
    _, (request,) = agent.ask((name, {"book_id": "BK-4471"}))
    agent.tell(request, "1 validation error: due: Field required")
    answer, _ = agent.ask((name, RECORD | second))

    marks = agent.evaluate()
    assert (marks.verdict, marks[answer]["step.type"]) == (verdict, "SYNTH")


@pytest.mark.parametrize(
    ("raised", "blames_node"), [("ConnectionError", True), ("OutputParserException", False)]
)
def test_a_plain_node_that_ends_the_run_is_its_root_cause(raised, blames_node):
    agent = Agent()
    model = agent.say("BK")
    node = agent.span({"error.type": raised}, error="it broke")
    agent.root.error, agent.root.attributes["error.type"] = "it broke", raised
    assert agent.evaluate().evaluation.root_cause == (node if blames_node else model).id


def test_a_plain_nodes_error_that_the_run_survives_is_no_step():
    agent = Agent()
    agent.say("Done.")
    node = agent.span({}, error="cache miss")
    marks = agent.evaluate()
    assert (marks.verdict, marks[node]["span.role"]) == ("ok", "detail")


@pytest.mark.parametrize(("extracted", "blames_model"), [("BK-8800", True), ("BK-4471", False)])
def test_an_id_that_code_passes_on_from_a_model_is_that_models(extracted, blames_model):
    agent = Agent("When is BK-4471 due?")
    model = agent.say(f'{{"book_id": "{extracted}"}}')
    tool = run_tool(agent, {"book_id": extracted}, "no such book")
    assert agent.evaluate().evaluation.root_cause == (model if blames_model else tool).id


@pytest.mark.parametrize(("lead", "verdict"), [(0, "ok"), (SECOND, "unknown")])
def test_a_resumed_run_is_whole_and_one_that_lost_its_first_model_call_is_not(lead, verdict):
    agent = Agent()
    model, tool = agent.call("get_loan", {}, RECORD)
    agent.say("It is due soon.")
    agent.spans.remove(model)
    agent.root.start = tool.start - lead
    assert agent.evaluate().verdict == verdict
