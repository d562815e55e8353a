"""A turn is evaluated with what the earlier turns of its conversation left."""

from pathlib import Path

import pytest

from otel_paef.assembly.conversation import MAX_TURNS
from otel_paef.config.loading import load_settings
from otel_paef.core.turn_marks import conversation_of, turn_mark
from otel_paef.dialects.identity import CONVERSATION_KEYS
from otel_paef.otlp.wire import attribute_keys
from otel_paef.testing import Agent
from tests.support.chats import Chat

RULES = Path(__file__).parents[2] / "examples" / "rules" / "paef.yaml"
LOOKUP = "get_order", {"name": "kettle"}, {"order_id": "ORD-7731", "total": 49.9}
CANCEL = "cancel_order", {"order_id": "ORD-7731"}, {"status": "cancelled"}
VERIFY = "verify_identity", {"name": "Kim"}, {"verified": True}
REFUND = "issue_refund", {"order_id": "ORD-7731", "amount": 49.9}, {"status": "refunded"}
BOOK = "book_room", {"room": "blue"}, {"booking_id": "BK-5521"}


def cancelling(history):
    return Chat(history).turn("Find my kettle.", LOOKUP).turn("Thanks.").turn("Cancel it.", CANCEL)


def invented(run):
    return any("invented_argument" in step.checks for step in run.steps)


def test_a_value_from_the_first_turn_has_a_source_in_the_third():
    assert not invented(cancelling("none").evaluate())
    assert invented(Chat("none").turn("Hello.").turn("Thanks.").turn("Cancel it.", CANCEL).evaluate())


@pytest.mark.parametrize("seen", [(3,), (2, 3)])
def test_a_value_that_an_unseen_turn_may_have_given_is_not_held_against_the_agent(seen):
    run = cancelling("text").evaluate(*seen)
    assert (run.turns_missing, invented(run)) == (True, False)


def test_a_gap_is_noticed_by_a_prompt_that_repeats_only_the_last_exchange():
    chat = Chat("text").turn("Hello.", reply="Hi.").turn("Find my kettle.", LOOKUP, reply="Found.")
    del chat.turns[1].history[:2]
    chat.turn("Cancel it.", CANCEL)
    assert [chat.evaluate(*seen).turns_missing for seen in ((1, 2, 3), (1, 3))] == [False, True]


@pytest.mark.parametrize("history", ["none", "text", "all"])
def test_the_users_rules_see_a_verification_and_a_refund_of_earlier_turns(history):
    settings = load_settings(RULES).evaluation

    def refunds(*first_calls):
        return Chat(history).turn("Refund my kettle.", *first_calls).turn("Well?").turn("Yes.", REFUND)

    assert refunds(VERIFY, LOOKUP).evaluate(settings=settings).verdict == "ok"
    assert refunds(LOOKUP).evaluate(settings=settings).verdict == "failed"
    assert refunds(VERIFY, LOOKUP, REFUND).evaluate(settings=settings).verdict == "failed"


def test_a_missing_verification_proves_nothing_when_a_turn_was_not_seen():
    chat = Chat("text").turn("Refund my kettle.", VERIFY, LOOKUP).turn("Well?").turn("Yes.", REFUND)
    assert chat.evaluate(2, 3, settings=load_settings(RULES).evaluation).verdict != "failed"


def test_turns_beyond_the_memory_are_missing_and_do_not_switch_the_checks_off():
    chat = Chat("none")
    for _ in range(MAX_TURNS + 1):
        chat.turn("Next.")
    run = chat.turn("Cancel it.", CANCEL).evaluate()
    assert (run.turns_missing, invented(run)) == (True, True)


def test_what_a_turn_leaves_is_bounded_and_free_of_content():
    many = "list_orders", {}, [f"ORD-{number}" for number in range(5000)]
    chat = Chat().turn("Cancel the kettle for Kim.", LOOKUP, CANCEL, many, reply="Is that right?")
    chat.evaluate()
    (left,) = chat.left
    assert len(left) < 5000
    assert not any(word in left.lower() for word in (b"kim", b"kettle", b"ord-", b"cancel", b"session"))


@pytest.mark.parametrize(
    ("first", "second", "repeats"),
    [
        ("Where is my parcel?", "where is my parcel, please", True),
        ("我的包裹在哪里？", "我的包裹在哪里", True),  # noqa: RUF001
        ("Where is order 12?", "Where is order 13?", False),
        ("Go on.", "Go on.", False),
    ],
)
def test_a_repeated_request(first, second, repeats):
    assert Chat().turn(first).turn(second).signs() == ({"repeated_request": 1} if repeats else {})


def test_asking_again_for_what_was_just_done_is_no_repeat():
    assert Chat().turn("Book one more room.", BOOK).turn("Book one more room.", BOOK).signs() == {}


@pytest.mark.parametrize(
    ("first", "second", "repeats"),
    [
        ("What is your order number?", "Sorry. What is your order number?", True),
        ("Wie lautet Ihre Nummer?", "Wie lautet Ihre Nummer?", True),
        ("What is your order number?", "What is your postcode?", False),
        ("Is there anything else?", "Is there anything else?", False),
    ],
)
def test_a_repeated_question(first, second, repeats):
    signs = Chat().turn("Hello.", reply=first).turn("It is 7731.", reply=second).signs()
    assert signs == ({"repeated_question": 1} if repeats else {})


def move(source, target):
    return "move_file", {"source": source, "target": target}, "ok"


def seat(name):
    return "update_seat", {"booking_id": "BK-5521", "seat": name}, "ok"


@pytest.mark.parametrize(
    ("calls", "undone"),
    [
        ([BOOK, ("cancel_booking", {"booking_id": "BK-5521"}, "ok")], 1),
        ([CANCEL, ("reinstate_order", {"order_id": "ORD-7731"}, "ok")], 1),
        ([move("here", "there"), move("there", "here")], 1),
        ([seat("aisle"), seat("window"), seat("aisle")], 2),
        ([BOOK, ("cancel_booking", {"booking_id": "BK-9000"}, "ok")], None),
        ([BOOK, ("cancel_booking", {"booking_id": "BK-5521"}, {"error": "too late"})], None),
        ([seat("aisle"), seat("window")], None),
        ([CANCEL, REFUND], None),
    ],
)
def test_an_undone_change(calls, undone):
    chat = Chat()
    for call in calls:
        chat.turn("Do.", call)
    assert chat.signs() == ({"undone_change": undone} if undone else {})


def test_an_objection_and_a_hand_off_point_to_the_last_change_and_fail_no_run():
    chat = Chat().turn("Find my kettle.", LOOKUP).turn("Cancel it.", CANCEL).turn("And the lamp?")
    chat.turn("No, that's the wrong order!", ("transfer_to_human", {}, "queued"))
    assert chat.signs() == {"objection": 2, "hand_off": 2}
    assert chat.signs(4) == {"objection": None, "hand_off": None}
    assert chat.evaluate().verdict == "ok"


def test_a_complaint_that_opens_a_conversation_and_a_transfer_to_an_agent_are_no_signs():
    assert Chat().turn("You sent the wrong size.", ("transfer_to_billing_agent", {}, "ok")).signs() == {}


def mark_of(record):
    return turn_mark([record], attribute_keys([record]).keys)


@pytest.mark.parametrize("key", CONVERSATION_KEYS)
def test_each_key_ties_turns_before_they_are_evaluated(key):
    def mark(attributes):
        agent = Agent()
        agent.root.attributes |= attributes
        return mark_of(agent.root.record())

    assert conversation_of(mark({key: "a"})) == conversation_of(mark({"session.id": "a"})) != b""
    assert conversation_of(mark({key: "b"})) != conversation_of(mark({key: "a"}))
    assert mark({f"app.{key}": "a", "note": key}) == b""


def test_a_key_is_found_where_the_encoder_writes_the_value_first_as_the_collector_does():
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    record = Agent().root.record()
    key, value = field(1, b"session.id"), field(2, field(1, b"a"))
    usual, reverse = (record._replace(data=record.data + field(9, p)) for p in (key + value, value + key))
    assert mark_of(reverse) == mark_of(usual) != b""
