"""Rules that are declared in the settings: each clause, missing telemetry, and earlier parts and turns."""

import json

import pytest

from otel_paef.rules.own.declaration import DeclaredRule, EarlierCall, Severity
from otel_paef.testing import Agent
from otel_paef.testing.marks import evaluate

VERIFIED = DeclaredRule("refund", after=EarlierCall("verify", "result.verified == true", same="order"))
WITHIN_TOTAL = DeclaredRule(
    "refund", require="args.amount <= order.total", given={"order": EarlierCall("get", same={"order": "id"})}
)
ONCE = DeclaredRule("refund", at_most=1, per="order")


def refund(agent, order="A7", amount=40, **options):
    return agent.call("refund", {"order": order, "amount": amount}, "done", **options)


def check(agent, rule):
    agent.say("That is all.")
    return agent.evaluate(rules={"own": rule})


def test_a_broken_rule_fails_the_model_call_and_quotes_nothing():
    agent = Agent("Refund order SECRET-77.")
    model, _ = refund(agent, "SECRET-77")

    marks = check(agent, VERIFIED)
    assert (marks.verdict, marks.evaluation.root_cause) == ("failed", model.id)
    assert (marks[model]["failure.check"], marks[model]["failure.category"]) == ("own", "prerequisite_skip")
    assert "secret" not in f"{marks.evaluation}".lower()


@pytest.mark.parametrize(
    ("order", "result", "error", "fires"),
    [
        ("A7", {"verified": True}, None, False),
        ("a7 ", {"verified": True}, None, False),
        ("B8", {"verified": True}, None, True),
        ("A7", {"verified": False}, None, True),
        ("A7", None, "timed out", True),
    ],
)
def test_after_needs_a_matching_call_that_succeeded(order, result, error, fires):
    agent = Agent()
    agent.call("verify", {"order": order}, result, error)
    refund(agent)
    assert ("own" in check(agent, VERIFIED).fired) == fires


@pytest.mark.parametrize(("waits", "fires"), [(True, False), (False, True)])
def test_a_call_that_runs_beside_its_prerequisite_is_not_after_it(waits, fires):
    agent = Agent()
    _, (first, second) = agent.ask(("verify", {"order": "A7"}), ("refund", {"order": "A7"}))
    verifying, refunding = agent.run(first, {"verified": True}), agent.run(second, "done")
    if not waits:
        refunding.start = verifying.start + 1
    assert ("own" in check(agent, VERIFIED).fired) == fires


@pytest.mark.parametrize(("amount", "fires"), [(50, False), (50.01, True), (499, True)])
def test_a_given_result_is_that_of_the_matching_call(amount, fires):
    agent = Agent()
    agent.call("get", {"id": "A7"}, {"total": 50})
    agent.call("get", {"id": "B8"}, {"total": 900})
    refund(agent, amount=amount)
    assert ("own" in check(agent, WITHIN_TOTAL).fired) == fires


@pytest.mark.parametrize(
    ("second", "first_error", "fires"), [("A7", None, True), ("B8", None, False), ("A7", "timed out", False)]
)
def test_at_most_counts_the_successes_for_each_key(second, first_error, fires):
    agent = Agent()
    refund(agent, error=first_error)
    refund(agent, second, 5)
    assert ("own" in check(agent, ONCE).fired) == fires


@pytest.mark.parametrize(
    ("options", "fires"),
    [
        ({"tool": "re*"}, True),
        ({"tool": ("pay", "refund")}, True),
        ({"tool": "pay"}, False),
        ({"when": "args.amount > 100"}, False),
        ({"when": "request.contains('Help') && agent == 'desk' && tool == 'refund'"}, True),
        ({"agent": "desk", "service": "shop"}, True),
        ({"agent": "billing"}, False),
        ({"service": "bank"}, False),
    ],
)
def test_which_calls_are_checked(options, fires):
    agent = Agent(service="shop")
    refund(agent)
    assert ("own" in check(agent, DeclaredRule(**{"tool": "refund", "at_most": 0} | options)).fired) == fires


@pytest.mark.parametrize(
    ("severity", "score", "verdict"),
    [(Severity.FAIL, 2, "failed"), (Severity.WEAK, 3, "ok"), (Severity.NOTE, 5, "ok")],
)
def test_the_author_chooses_the_severity(severity, score, verdict):
    agent = Agent()
    model, _ = refund(agent)
    marks = check(agent, DeclaredRule("refund", never="args in [{'x': 1}] || true", severity=severity))
    assert (marks.checks(model), marks[model]["step.score"], marks.verdict) == (["own"], score, verdict)


def test_an_attempt_that_the_tool_stopped_is_a_weak_signal():
    agent = Agent()
    model, _ = refund(agent, error="verify the customer first")
    agent.call("verify", {"order": "A7"}, {"verified": True})
    refund(agent)
    marks = check(agent, VERIFIED)
    assert (marks.verdict, marks.checks(model)) == ("recovered", ["own"])


@pytest.mark.parametrize("rule", [VERIFIED, WITHIN_TOTAL, ONCE, DeclaredRule("refund", never="args.x == 1")])
def test_what_was_not_recorded_fails_nothing(rule):
    agent = Agent(content=False)
    agent.call("verify", {"order": "A7"}, {"verified": False})
    agent.call("get", {"id": "A7"}, {"total": 5})
    refund(agent)
    refund(agent)
    marks = check(agent, rule)
    assert marks.verdict == "ok"
    assert marks.undecided["own"].endswith("is not in the telemetry")


@pytest.mark.parametrize("rule", [ONCE, DeclaredRule("refund", require="args.order.startsWith('A')")])
def test_a_redacted_field_fails_nothing(rule):
    agent = Agent()
    refund(agent, "[REDACTED]")
    refund(agent, "[REDACTED]", 5)
    assert list(check(agent, rule).undecided) == ["own"]


@pytest.mark.parametrize(("verifies", "verdict"), [(True, "ok"), (False, "failed")])
def test_the_order_of_calls_is_checked_without_content(verifies, verdict):
    agent = Agent(content=False)
    if verifies:
        agent.call("verify", {}, {"verified": False})
    refund(agent)
    rule = DeclaredRule("refund", after=EarlierCall("verify", "result.verified"))
    assert check(agent, rule).verdict == verdict


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (DeclaredRule("refund", require="args.amont < 5"), "no field `amont`"),
        (DeclaredRule("refund", after=EarlierCall("verify", "result.verifed")), "no field `verifed`"),
        (DeclaredRule("refund", at_most=1, per="ordr"), "no field `ordr`"),
        (DeclaredRule("refund", require="args.order < 5"), "`<` does not take (string, int64)"),
        (DeclaredRule("refund", require="args.amount"), "neither true nor false"),
        (DeclaredRule("refund", require="args[args.order] == 1"), "neither true nor false"),
        (WITHIN_TOTAL, "no earlier `get` call"),
    ],
)
def test_a_mistake_in_a_rule_fails_nothing_and_is_named(rule, reason):
    agent = Agent()
    agent.call("verify", {}, {"verified": True})
    refund(agent)
    marks = check(agent, rule)
    assert marks.verdict == "ok"
    assert reason in marks.undecided["own"]
    assert "A7" not in marks.undecided["own"]


@pytest.mark.parametrize(
    ("called", "verified", "offered", "verdict", "is_undecided"),
    [
        ("verify_identity", True, (), "ok", True),
        ("VerifyIdentity", True, (), "ok", True),
        ("verify_identity", False, (), "failed", False),
        ("get_order", True, (), "failed", False),
        ("verify_identity", True, ("verify_identity", "verify_identty"), "failed", False),
    ],
)
def test_a_misspelt_prerequisite_fails_only_runs_that_break_the_rule_however_it_is_spelt(
    called, verified, offered, verdict, is_undecided
):
    agent = Agent(tools={tool: {} for tool in offered and (*offered, called, "refund")})
    agent.call(called, {}, {"verified": verified})
    refund(agent)
    marks = check(agent, DeclaredRule("refund", after=EarlierCall("verify_identty", "result.verified")))
    assert marks.verdict == verdict
    assert ("`verify_identty` may be misspelt" in marks.undecided.get("own", "")) == is_undecided


def test_a_misspelt_prerequisite_of_an_earlier_turn_fails_nothing():
    agent = Agent()
    agent.call("verify_identity", {}, "verified")
    agent.say("How can I help?")
    agent.next_trace("Refund it.", repeats_calls=False)
    refund(agent)
    assert check(agent, DeclaredRule("refund", after=EarlierCall("verify_identty"))).verdict == "ok"


def test_the_checked_tool_is_no_misspelling_of_its_own_prerequisite():
    agent = Agent()
    agent.call("unlock_account", {"id": 1}, "done")
    second, _ = agent.call("unlock_account", {"id": 2}, "done")
    marks = check(agent, DeclaredRule("unlock_account", after=EarlierCall("lock_account")))
    assert marks[second]["failure.check"] == "own"


def next_turn(earlier, keeps_calls=True):
    """With no memory of the earlier one, as on another replica."""
    earlier.say("Shall I go on?")
    agent = Agent("Yes.")
    kept = [m for m in earlier.history if keeps_calls or m["parts"][0]["type"] == "text"]
    agent.history[:0] = json.loads(json.dumps(kept).replace('"call_', '"earlier_'))
    return agent


@pytest.mark.parametrize(
    ("rule", "amount", "fires"),
    [(VERIFIED, 5, False), (WITHIN_TOTAL, 5, False), (WITHIN_TOTAL, 500, True), (ONCE, 5, True)],
)
def test_the_calls_that_a_prompt_repeats_count(rule, amount, fires):
    first = Agent()
    first.call("verify", {"order": "A7"}, {"verified": True})
    first.call("get", {"id": "A7"}, {"total": 50})
    refund(first)
    agent = next_turn(first)
    refund(agent, amount=amount)
    marks = check(agent, rule)
    assert ("own" in marks.fired, marks.undecided) == (fires, {})


@pytest.mark.parametrize("greets", [False, True])
@pytest.mark.parametrize(("verified", "fires"), [(True, False), (False, True)])
def test_the_memory_of_turn_one_counts_in_turn_three(verified, fires, greets):
    agent = Agent()
    if greets:
        agent.history.insert(0, {"role": "assistant", "parts": [{"type": "text", "content": "Welcome!"}]})
    agent.call("verify", {"order": "A7"}, {"verified": verified})
    for text in ("How much was it?", "Refund it."):
        agent.say(f"Go on from {len(agent.history)}.")
        agent.next_trace(text, repeats_calls=False)
    refund(agent)
    marks = check(agent, VERIFIED)
    assert ("own" in marks.fired, marks.undecided) == (fires, {})


@pytest.mark.parametrize("repeats_calls", [False, True])
@pytest.mark.parametrize(("limit", "fires"), [(1, True), (2, False)])
def test_a_call_of_an_earlier_turn_counts_once(repeats_calls, limit, fires):
    agent = Agent()
    refund(agent)
    agent.say("Refunded.")
    agent.next_trace("Again.", repeats_calls)
    refund(agent)
    assert ("own" in check(agent, DeclaredRule("refund", at_most=limit, per="order")).fired) == fires


@pytest.mark.parametrize(("within", "verdict"), [("conversation", "ok"), ("run", "failed")])
def test_a_turn_that_was_not_seen_may_have_held_the_verification(within, verdict):
    agent = next_turn(Agent(), keeps_calls=False)
    refund(agent)
    assert check(agent, DeclaredRule("refund", after=EarlierCall("verify"), within=within)).verdict == verdict


@pytest.mark.parametrize(
    ("rule", "verified", "fires"), [(VERIFIED, True, False), (VERIFIED, False, True), (ONCE, True, True)]
)
def test_an_earlier_call_counts_though_the_prompt_has_dropped_it(rule, verified, fires):
    agent = Agent()
    agent.call("verify", {"order": "A7"}, {"verified": verified})
    if rule is ONCE:
        refund(agent)
    agent.call("wait", {}, "ok")
    del agent.history[1:]
    refund(agent, amount=5)
    agent.say("That is all.")

    assert ("own" in evaluate(agent.spans, rules={"own": rule}).fired) == fires
