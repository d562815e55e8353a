"""Scores, propagation, recovery and confidence."""

import json

import pytest

from otel_paef.model.finding import JUDGE, Finding
from otel_paef.model.vocabulary import Category
from otel_paef.testing import Agent


def declared_graph(*steps):
    """Each step is (type, score, indexes of its parents)."""
    agent, spans, judged = Agent(), [], []
    for step_type, score, parents in steps:
        depends_on = [spans[index].id for index in parents]
        spans.append(agent.span({"paef.hint.step_type": step_type, "paef.hint.depends_on": depends_on}))
        judged.append(Finding(spans[-1].id, JUDGE, score, Category.UNCLASSIFIED, "Judged."))
    return spans, agent.evaluate(judged=judged)


def test_the_chain_in_agentevals_figure_2():
    scores = [("PLAN", 4.5), ("TOOLSEL", 1.2), ("PARAMGEN", 2.1), ("EXEC", 1.8), ("SYNTH", 2.3)]
    spans, marks = declared_graph(*((t, q, [i - 1] if i else []) for i, (t, q) in enumerate(scores)))

    assert marks.verdicts(*spans) == ["ok", "root_cause", "propagated", "propagated", "propagated"]
    assert (marks[spans[4]]["propagation.source"], marks[spans[4]]["propagation.root"]) == (
        spans[3].id,
        spans[1].id,
    )
    assert marks.evaluation.score == pytest.approx(2.0219, abs=1e-4)
    assert marks.evaluation.basis == "judge"


def test_a_diamond_has_two_roots_and_inherits_from_the_worse():
    (a, b, c, d), marks = declared_graph(
        ("PLAN", 4, []), ("EXEC", 2, [0]), ("EXEC", 1, [0]), ("SYNTH", 2, [1, 2])
    )

    assert marks.verdicts(a, b, c, d) == ["ok", "root_cause", "root_cause", "propagated"]
    assert marks[d]["propagation.source"] == marks.evaluation.root_cause == c.id
    assert marks.evaluation.score == 2.0


def test_only_a_failing_parent_can_be_the_source():
    (_, tool, answer), marks = declared_graph(("PARAMGEN", 2.6, []), ("EXEC", 2.8, []), ("SYNTH", 1, [0, 1]))
    assert marks[answer]["propagation.source"] == tool.id


def test_a_tool_that_did_as_asked_hands_on_the_askers_fault():
    agent = Agent()
    model, tool = agent.call("get_room", {}, {"seats": 8})
    answer = agent.say("It seats 8.")
    judged = [Finding(span.id, JUDGE, 1.5, Category.VALUE_ERROR, "Judged.") for span in (model, answer)]
    assert agent.evaluate(judged=judged).verdicts(model, tool, answer) == ["root_cause", "ok", "propagated"]


@pytest.mark.parametrize(
    ("failing", "then", "room", "verdict"),
    [
        ("book_room", "book_room", "R-204", "recovered"),
        ("book_room", "book_room", "R-310", "root_cause"),
        ("get_room", "search_rooms", "R-204", "recovered"),
        ("book_room", "send_mail", "R-310", "root_cause"),
    ],
    ids=["retry", "next task", "other lookup", "unlike change"],
)
def test_what_mends_a_failed_call(failing, then, room, verdict):
    agent = Agent("R-204 and R-310, please.")
    _, failed = agent.call(failing, {"room": "R-204"}, error="service unavailable")
    agent.call(then, {"room": room}, {"ok": True})
    agent.say("Done.")

    marks = agent.evaluate()
    assert marks.verdicts(failed) == [verdict]
    assert marks[agent.root]["cascade.flagged"] == (verdict == "root_cause")


def test_confidence_comes_from_the_best_source():
    agent = Agent()
    hinted = agent.say('{"confidence": 0.9}')
    hinted.attributes["paef.hint.confidence"] = 0.3
    stated = agent.say('{"confidence": 0.8}')
    sampled = agent.say("Yes.")
    message = {"role": "assistant", "content": "Yes.", "logprobs": {"content": [{"logprob": -0.2231}]}}
    sampled.attributes["gen_ai.output.messages"] = json.dumps([message])
    plain = agent.say("Yes!")

    marks = agent.evaluate()
    found = [
        (marks[s]["step.confidence"], marks[s]["step.confidence_source"])
        for s in (hinted, stated, sampled, plain)
    ]
    assert found == [(0.3, "declared"), (0.8, "declared"), (0.8, "logprobs"), (0.95, "inferred")]
    assert marks[agent.root]["cascade.flagged"] is True
    assert marks.verdict == "ok"


def test_without_content_only_structure_is_judged():
    agent = Agent(content=False)
    model, tool = agent.call("book_room", {}, error="")
    answer = agent.say("It is booked.")

    marks = agent.evaluate()
    assert marks.verdicts(model, tool, answer) == ["ok", "root_cause", "ok"]
    assert marks[agent.root]["trace.basis"] == "structure"
    assert 0.5 <= marks[answer]["step.confidence"] < 0.95


def test_the_suspect_is_a_lone_agents_answer_but_a_teams_first_work():
    agent = Agent()
    first, _ = agent.call("get_room", {}, {"seats": 8})
    answer = agent.say("It seats 8.")
    assert agent.evaluate()[agent.root]["trace.suspect"] == answer.id

    answer.attributes["gen_ai.agent.name"] = "reviewer"
    assert agent.evaluate()[agent.root]["trace.suspect"] == first.id
