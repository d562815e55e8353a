"""Spans that are steps only sometimes: guardrails, embeddings, memory, a tool's children, a graph's nodes."""

import json

import pytest

from otel_paef.config.loading import Settings
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.testing import Agent

EMBEDDING = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "e"}


@pytest.mark.parametrize(("kind", "verdict"), [("GUARDRAIL", "ok"), ("EVALUATOR", "ok"), ("CHAIN", "failed")])
def test_a_reviewers_model_call_is_not_the_answer(kind, verdict):
    agent = Agent()
    agent.say("Hello.")
    agent.say("safe", finish="length", parent=agent.span({"openinference.span.kind": kind}))
    assert agent.evaluate().verdict == verdict


def test_a_failed_grade_needs_no_agent_span_to_be_side_work():
    def verdict(prompt, after_a_tool=True, ends_in=None):
        agent = Agent("When do you open?")
        agent.root.attributes, agent.root.error = {}, ends_in
        if after_a_tool:
            agent.call("get_hours", {}, "nine")
        agent.say("We open at nine.")
        agent.history = Agent(prompt).history
        agent.fail("429 Too Many Requests")
        return agent.evaluate().verdict

    assert verdict("Grade this: We open at nine.") == "recovered"
    assert verdict("Grade this: We open at nine.", after_a_tool=False) == "failed"
    assert verdict("Grade this: We open at nine.", ends_in="429 Too Many Requests") == "failed"
    assert verdict("Now find the closing time.") == "failed"


def test_a_guard_around_the_only_model_call_hides_nothing():
    agent = Agent()
    agent.say("It has", finish="length", parent=agent.span({"openinference.span.kind": "GUARDRAIL"}))
    assert agent.evaluate().verdict == "failed"


def test_an_embedding_that_ends_the_run_is_its_root_cause():
    agent = Agent()
    embedding = agent.span(EMBEDDING, error="429 Too Many Requests")
    agent.root.error = "429 Too Many Requests"
    assert agent.evaluate().evaluation.root_cause == embedding.id


def test_an_embedding_that_works_on_a_second_try_is_no_step():
    agent = Agent()
    agent.span(EMBEDDING, error="429 Too Many Requests")
    agent.span(EMBEDDING)
    agent.say("Hello.")
    evaluation = agent.evaluate().evaluation
    assert (evaluation.verdict, len(evaluation.steps)) == ("ok", 1)


def test_an_indexing_job_is_no_run():
    job = Agent()
    job.root.attributes = {}
    job.span(EMBEDDING, error="429 Too Many Requests")
    assert job.evaluate().evaluation is None


@pytest.mark.parametrize(("error", "state"), [(None, None), ("503 Service Unavailable", "failed")])
def test_a_memory_write_is_a_step_when_it_fails(error, state):
    agent = Agent()
    write = agent.span({"gen_ai.operation.name": "upsert_memory"}, error=error)
    agent.say("I have saved that.")
    assert agent.evaluate()[write].get("tool.state") == state


def test_what_a_memory_search_finds_is_a_source():
    agent = Agent("Where is my order?")
    records = json.dumps([{"content": "Their last order is A-1042."}])
    search = agent.span({"gen_ai.operation.name": "search_memory", "gen_ai.memory.records": records})
    model, _ = agent.call("get_order", {"order_id": "A-1042"}, {"status": "shipped"})
    agent.say("It has shipped.")
    marks = agent.evaluate()
    assert (marks.verdict, marks.sources(model)) == ("ok", {search.id})


@pytest.mark.parametrize(
    ("result", "statuses", "state"),
    [
        ([], [503], "failed"),
        ([], [503, 200], "success"),
        ([], [404], "success"),
        ([{"order_id": "A-1042"}], [503], "success"),
    ],
)
def test_the_error_of_a_tools_last_child_counts_if_the_tool_gave_nothing(result, statuses, state):
    agent = Agent()
    _, tool = agent.call("list_orders", {}, result)
    for status in statuses:
        agent.span({"http.response.status_code": status}, parent=tool, error="" if status >= 400 else None)
    agent.say("That is all.")
    assert agent.evaluate()[tool]["tool.state"] == state


def node(agent, name, output):
    metadata = json.dumps({"langgraph_node": name})
    attributes = {
        "openinference.span.kind": "CHAIN",
        "metadata": metadata,
        "output.value": json.dumps(output),
    }
    return agent.span(attributes, name=name)


@pytest.mark.parametrize(
    ("errors", "states"),
    [([None], [None]), (["no such column"], ["failed"]), (["no such column", None], ["failed", "success"])],
)
def test_a_plain_node_is_a_step_once_it_puts_an_error_into_the_state(errors, states):
    agent = Agent()
    passes = [node(agent, "run_sql", {"rows": [] if error else [4], "error": error}) for error in errors]
    agent.say("There are four.")
    marks = agent.evaluate()
    assert [marks[span].get("tool.state") for span in passes] == states


def test_a_graphs_model_step_goes_by_its_node():
    agent = Agent()
    metadata = json.dumps({"langgraph_node": "classify"})
    agent.span({"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o", "metadata": metadata})
    (step,) = agent.evaluate().evaluation.steps
    assert (step.name, step.model) == ("classify", "gpt-4o")


@pytest.mark.parametrize("has_fallback", [True, False])
def test_another_node_may_make_up_for_a_nodes_error(has_fallback):
    agent = Agent()
    node(agent, "run_sql", {"error": "no such column"})
    if has_fallback:
        node(agent, "read_cache", {"rows": [4]})
    agent.say("There are four.")
    assert (agent.evaluate().verdict == "failed") != has_fallback


def graded(reply, grade, error=None, after_agent=True, finish="stop"):
    """An agent replies, and another model call in its trace is shown the reply."""
    agent = Agent("Cancel order A-1042.")
    agent.call("cancel_order", {"id": "A-1042"}, {"receipt": "RN-88213"})
    agent.say(reply)
    if after_agent:
        turn = agent.span(agent.root.attributes, start=agent.root.start, end=agent.spans[-1].end)
        agent.root.attributes = {}
        for span in agent.spans:
            span.parent = turn.id if span not in (turn, agent.root) else span.parent
    agent.history = [{"role": "user", "content": f"Here is a reply: {reply}"}]
    agent.fail(error) if error else agent.say(grade, finish=finish)
    return agent.evaluate().verdict


@pytest.mark.parametrize("after_agent", [True, False])
def test_a_call_that_quotes_the_reply_may_fail_once_the_agent_has_answered(after_agent):
    assert graded("I have cancelled it: RN-88213.", None, "429", after_agent) == "recovered"


@pytest.mark.parametrize("after_agent", [True, False])
@pytest.mark.parametrize(("receipt", "verdict"), [("RN-88213", "ok"), ("RN-10957", "failed")])
def test_a_grade_is_not_the_answer(after_agent, receipt, verdict):
    assert graded(f"I have cancelled it: {receipt}.", '{"score": 1}', after_agent=after_agent) == verdict


@pytest.mark.parametrize(
    ("text", "verdict"), [("Yes", "recovered"), ("Dear customer, we have now", "failed")]
)
def test_a_rewrite_of_the_reply_may_be_cut_off_unlike_a_grade(text, verdict):
    assert graded("I have cancelled it: RN-88213.", text, finish="length") == verdict


@pytest.mark.parametrize("is_last", [True, False])
def test_a_decision_is_a_step_and_never_the_answer(is_last):
    agent = Agent()
    content = {"input.value": '{"question": "Which team?"}', "output.value": '{"choice": "billing"}'}
    reply = agent.say("Your order", finish="length") if is_last else None
    decision = agent.span({"openinference.span.kind": "DECISION"} | content)
    reply = reply or agent.say("Your order", finish="length")
    marks = agent.evaluate()
    assert (marks[decision]["step.type"], marks.evaluation.root_cause) == ("PLAN", reply.id)


@pytest.mark.parametrize(("operation", "verdict"), [("fetch_response", "ok"), ("respond", "failed")])
def test_fetching_an_old_response_is_no_model_call(operation, verdict):
    agent = Agent()
    agent.say("Hello.")
    old = {"gen_ai.response.model": "m", "gen_ai.response.finish_reasons": ["error"]}
    agent.span(old | {"gen_ai.operation.name": operation})
    assert agent.evaluate().verdict == verdict


def test_a_decisions_input_does_not_hide_the_users_request(tmp_path):
    def span(number, attributes):
        ids = {"trace_id": "ab" * 16, "span_id": f"{number:016x}"}
        return ids | {"name": "step", "start_time": 1e9 + number, "attributes": attributes}

    decision = {"openinference.span.kind": "DECISION", "input.value": "Which team?"}
    model = {"openinference.span.kind": "LLM", "llm.prompts": ["Cancel my order."]}
    (path := tmp_path / "spans.json").write_text(json.dumps([span(1, decision), span(2, model)]))
    with FileEvaluator([path], Settings()) as traces:
        assert [trace.inspection.graph.request for trace in traces] == ["Cancel my order."]
