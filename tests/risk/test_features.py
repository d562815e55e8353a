from otel_paef.model.finding import JUDGE, Finding
from otel_paef.model.vocabulary import Category
from otel_paef.risk.features import MAX_FEATURES
from otel_paef.risk.kinds import FeatureKind
from otel_paef.store import records
from otel_paef.testing import Agent
from otel_paef.testing.marks import evaluate
from tests.support.scenarios import EXAMPLES, play

TOOLS = {"get_order": {}, "search_orders": {}, "refund": {"properties": {"order": {"type": "string"}}}}


def features(agent, **options):
    return dict(zip(*agent.evaluate(**options).evaluation.features, strict=True))


def refund_run():
    agent = Agent("Refund Zelda's order A-7731.", tools=TOOLS)
    agent.call("get_order", {"order": "A-7731"}, error="TimeoutError: too slow")
    agent.call("search_orders", {"name": "Zelda"}, [])
    agent.call("refund", {"order": "A-7731"}, {"refunded": True})
    return agent, agent.say("I have refunded it, Zelda.")


def test_features_name_the_tools_their_order_and_what_went_wrong():
    found = features(refund_run()[0])
    assert {
        "tool:refund",
        "sequence:search_orders > refund",
        "argument:refund.order",
        "failing:get_order",
        "empty:search_orders",
        "fault:timeout",
        "sign:the last call changes something",
    } <= found.keys()
    assert not {"failing:refund", "empty:get_order", "sign:nothing is changed"} & found.keys()


def test_every_name_begins_with_its_kind():
    names = [name for example in EXAMPLES.values() for name in features(play(example["fires"]))]
    assert {name.partition(":")[0] for name in names} <= set(FeatureKind)


def test_features_quote_no_content_and_no_name_that_the_model_made_up():
    agent = Agent("Refund Zelda.", tools={"refund": {"properties": {"order": {"type": "string"}}}})
    _, (request,) = agent.ask(("pay_zelda", {"zelda": 1}))
    agent.tell(request, "Unknown tool: pay_zelda")
    agent.call("refund", {"order": "A-7731", "zelda_too": True}, {"zelda": "paid"})
    agent.call("save_notes", {"zelda_smith": "paid"}, {"ok": True})
    agent.say("Done, Zelda.")
    names = " ".join(features(agent)).lower()
    assert "argument:refund.order" in names
    assert "zelda" not in names
    assert "7731" not in names


def test_the_judges_findings_are_no_features():
    agent, answer = refund_run()
    finding = Finding(answer.id, JUDGE, 1.0, Category.FABRICATION, "Made up.")
    assert features(agent, judged=[finding], chance=0.99) == features(agent)


def test_a_part_of_a_run_has_no_features():
    agent, _ = refund_run()
    assert evaluate(agent.spans[1:]).evaluation.features is None


def test_a_run_with_many_tools_keeps_a_bounded_number_of_features():
    agent = Agent(content=False)
    for number in range(120):
        agent.call(f"tool_{number}", {})
    found = features(agent)
    assert len(found) == MAX_FEATURES
    assert "amount:tool calls" in found


def test_features_survive_the_history():
    run = refund_run()[0].evaluate().evaluation
    assert records.decode(records.encode(run)).features == run.features
