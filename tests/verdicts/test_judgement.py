"""How the chance from a whole-run judge and the rules' findings make one verdict."""

from otel_paef.model.finding import JUDGE, Finding
from otel_paef.model.vocabulary import Category
from otel_paef.testing import Agent


def faults(*spans, score=1.0):
    return [Finding(span.id, JUDGE, score, Category.VALUE_ERROR, "Judged.") for span in spans]


def looked_up():
    agent = Agent()
    return agent, *agent.call("get_room", {}, {"seats": 8}), agent.say("It seats 8.")


def test_above_the_threshold_the_steps_are_blamed_by_agentevals_rule():
    agent, model, tool, answer = looked_up()
    marks = agent.evaluate(judged=faults(model, answer), chance=0.9)
    assert marks.verdicts(model, tool, answer) == ["root_cause", "ok", "propagated"]
    assert (marks.verdict, marks.evaluation.judge_chance) == ("failed", 0.9)


def test_at_the_threshold_the_named_step_is_only_the_suspect():
    agent, model, _, _ = looked_up()
    marks = agent.evaluate(judged=faults(model), chance=0.7)
    assert (marks.verdict, marks.evaluation.basis, marks.evaluation.suspect) == ("ok", "judge", model.id)


def test_a_failed_run_always_has_a_root_cause():
    agent, model, _, answer = looked_up()
    assert agent.evaluate(chance=0.9).evaluation.root_cause == answer.id
    assert agent.evaluate(judged=faults(model, score=3.0), chance=0.9).evaluation.root_cause == model.id


def test_the_judges_main_step_is_the_runs_root_cause():
    agent = Agent()
    spans = [agent.span({"paef.hint.step_type": "PLAN", "paef.hint.depends_on": []}) for _ in range(2)]
    assert agent.evaluate(judged=faults(*reversed(spans)), chance=0.9).evaluation.root_cause == spans[1].id


def test_a_retry_does_not_excuse_a_step_that_the_judge_fails():
    agent = Agent()
    _, failed = agent.call("get_room", {}, error="503 Service Unavailable")
    agent.call("get_room", {}, {"seats": 8})
    agent.say("It seats 8.")
    assert agent.evaluate(chance=0.5).verdict == "recovered"
    assert agent.evaluate(judged=faults(failed), chance=0.9).verdict == "failed"


def test_the_judge_clears_no_fault_that_a_rule_found():
    agent = Agent()
    _, tool = agent.call("get_room", {}, error="503 Service Unavailable")
    answer = agent.say("Sorry, I could not look that up.")
    assert agent.evaluate(chance=0.0).evaluation.root_cause == tool.id
    assert agent.evaluate(judged=faults(answer), chance=0.9).evaluation.root_cause == tool.id


def test_a_lesser_fault_before_the_judges_main_step_does_not_take_its_blame():
    agent = Agent()
    model, tool = agent.call("get_room", {}, error="404 Not Found")
    answer = agent.say("There is no such room.")
    assert agent.evaluate().verdicts(tool) == ["recovered"]
    marks = agent.evaluate(judged=faults(answer, model), chance=0.9)
    assert marks.verdicts(model, tool, answer) == ["ok", "recovered", "root_cause"]
