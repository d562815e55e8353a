"""What muting a failure group silences, and what it leaves."""

from otel_paef.model.finding import JUDGE, Finding
from otel_paef.model.grouping import failure_groups
from otel_paef.model.vocabulary import Category
from otel_paef.testing import Agent


def invents(tool="track_order", reply="Sorry, I could not find your order.", **outcome):
    agent = Agent("Where is my order? I am kim@example.com.")
    agent.call("find_order", {"email": "kim@example.com"}, {"order_id": "A-4518"})
    agent.call(tool, {"order_id": "A-9034"}, **outcome or {"result": {"error": "order not found"}})
    agent.say(reply)
    return agent


def groups(agent, **options):
    return failure_groups(agent.evaluate(**options).evaluation)


MUTED = tuple(groups(invents()))


def test_a_muted_root_cause_takes_what_followed_from_it_along():
    marks = invents().evaluate(muted_groups=MUTED)
    assert marks.verdict == "ok"
    assert [group.id for group in marks.evaluation.muted] == list(MUTED) != []


def test_the_same_rule_still_fails_a_call_of_another_tool():
    [group] = groups(invents("get_invoice"), muted_groups=MUTED).values()
    assert (group.rule, group.tool) == ("invented_argument", "get_invoice")


def test_an_outage_behind_a_muted_step_still_fails_the_run():
    [group] = groups(invents(error="TimeoutError: timed out"), muted_groups=MUTED).values()
    assert group.category == Category.TIMEOUT


def test_a_refusal_and_an_error_of_one_tool_are_different_groups():
    def cancels(result):
        agent = Agent("Cancel order A-1.")
        agent.call("cancel_order", {"order_id": "A-1"}, result)
        agent.say("Your order has been cancelled.")
        return agent

    refused = groups(cancels({"error": "order not found"}))
    assert refused
    assert groups(cancels({"error": "internal server error"}), muted_groups=tuple(refused))


def test_a_judges_verdict_can_be_muted():
    agent = Agent()
    finding = Finding(
        agent.say("It seats 8.").id, JUDGE, 1.0, Category.FABRICATION, "Judged.", reasoning="No."
    )
    for judged in ([finding], []):
        muted = tuple(groups(agent, judged=judged, chance=0.9))
        assert muted
        assert agent.evaluate(judged=judged, chance=0.9, muted_groups=muted).verdict == "ok"
