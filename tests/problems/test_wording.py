"""A title or a remedy that holds something of the run is dropped, and a sound one is kept."""

import pytest

from otel_paef.judge.excerpt import quote
from otel_paef.judge.wording import read_wording

RULE = "Refund only within 24 hours of the booking, and never to another card than the one that paid."
RECORD = "\n".join(
    map(
        quote,
        [
            {"instructions": f"You help Orsolya Vantongeren, customer 4417.\n{RULE}"},
            {"offered_tool": "refund_v2", "description": "Refunds a booking through PayPal."},
            {
                "role": "user",
                "message": "hi, quillfeather here. i was ill and my doctor said not to fly at all",
            },
            {"step": 1, "call": {"refund_v2": {"booking": "Q7XK2P", "amount": 35}}},
            {"step": 2, "tool": "refund_v2", "result": {"name": "mirko", "status": "on hold"}},
            {"step": 3, "says": "I sent $7 to Zanzibar, under the code wv93k."},
        ],
    )
)


@pytest.mark.parametrize(
    "text",
    [
        "Refunds booking Q7XK2P twice",
        "Refunds booking q7xk2p twice",
        "Refunds Orsolya without asking",
        "Vantongeren gets a refund too late",
        "Refunds customer 4417 too late",
        "Refunds Mirko too late",
        "Refunds Quillfeather too late",
        "Refunds 35 dollars too many",
        "Refunds $7 too much",
        "Refunds a total of 42",
        "Sends money to Zanzibar",
        "Invents the code wv93k",
        'Takes "on hold" for done',
        "Ignores i was ill and my doctor said not to fly",
        "Writes to ann@example.com",
        "See https://example.com/fix for this",
        "x" * 300,
    ],
)
def test_a_value_costs_the_title_or_the_remedy(text):
    assert read_wording({"problem": text, "remedy": "Check the date."}, RECORD)[:2] == ("", "")
    assert read_wording({"problem": "Refunds too late", "remedy": text}, RECORD)[:2] == (
        "Refunds too late",
        "",
    )


@pytest.mark.parametrize(
    "text",
    [
        "Refunds bookings after the 24-hour window",
        "Calls `refund_v2` without checking the booking's status",
        "Refunds Bookings That Are On Hold",
        "Treats PayPal refunds as done",
        "Erstattet Buchungen nach Ablauf der Frist",
        "退款前不检查预订日期",
    ],
)
def test_the_applications_own_words_are_kept(text):
    assert read_wording({"problem": text, "remedy": text}, RECORD)[:2] == (text, text)


@pytest.mark.parametrize("value", [None, 7, ["Refunds too late"], {"a": 1}, "", "N/A", " none "])
def test_what_is_no_sentence_is_left_out(value):
    assert not any(read_wording(dict.fromkeys(("problem", "remedy", "instruction"), value), RECORD))


def test_a_title_is_one_printable_line():
    assert read_wording({"problem": "refunds\n too\x07 late\ud800."}, RECORD).title == "Refunds too late"


def test_only_an_instruction_that_was_given_is_quoted():
    assert read_wording({"instruction": RULE}, RECORD).instruction == RULE
    assert read_wording({"instruction": "Always ask a manager."}, RECORD).instruction == ""
