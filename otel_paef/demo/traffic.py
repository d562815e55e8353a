"""Three days of the demo's shop, in which one release is bad. It is the same every time."""

from collections.abc import Iterator
from random import Random

from otel_paef.demo.scenarios import OrderNotFoundError, Scenario, ScriptedCall, Visit, find, track

SHOP_RULES = {
    "track_before_refund": {
        "tool": "refund_order",
        "after": {"tool": "track_order"},
        "title": "calls `refund_order` before it has tracked the order",
    }
}
_RELEASES = (("1.4.0", 300, 0.0), ("1.5.0", 220, 0.18), ("1.5.1", 200, 0.0))
"""Each with its customers, and the share of them for whom the agent invents an order's id."""
_SPAN_NS = 3 * 86_400 * 10**9
_TURN_NS = 40 * 10**9
_STALE = {"arrives": None, "stale": True}


def releases(end_ns: int) -> Iterator[tuple[str, list[tuple[Scenario, Visit]]]]:
    """Each release with its runs, oldest first."""
    random = Random(7)
    apart_ns = _SPAN_NS // sum(customers for _, customers, _ in _RELEASES)
    start_ns = end_ns - _SPAN_NS
    for release, customers, inventing in _RELEASES:
        runs = []
        for _ in range(customers):
            user = f"user-{random.randrange(2000)}"
            for turn, scenario in enumerate(_conversation(random, user, inventing)):
                runs.append((scenario, Visit(user, f"chat-{start_ns}", start_ns + turn * _TURN_NS)))
            start_ns += apart_ns
        yield release, runs


def _conversation(random: Random, user: str, inventing: float) -> list[Scenario]:
    order, other = (f"A-{number}" for number in random.sample(range(1000, 9999), 2))
    day, email = f"2031-03-{random.randint(10, 28)}", f"{user}@example.com"
    question, answer = f"Where is my order? I am {email}.", f"It arrives on {day} with DHL."
    found, tracked = find(email, order), track(order, {"carrier": "DHL", "arrives": day})
    timed_out = track(order, TimeoutError("no reply in 5 s"))
    delivered = track(order, {"carrier": "DHL", "delivered": day})
    refunded = ScriptedCall("refund_order", {"order_id": order}, {"refunded": True})

    def turn(said: str, reply: str, *calls: ScriptedCall) -> Scenario:
        return Scenario("", said, calls, reply)

    if random.random() < inventing:
        wrong = track(other, OrderNotFoundError("no such order"))
        first = turn(question, "Sorry, I could not find your order.", found, wrong)
        handed_over = ScriptedCall("transfer_to_human", {"reason": "lost order"}, {"queued": True})
        complaint = turn("That is wrong, I did order.", "A colleague will take over.", handed_over)
        return [first, complaint] if random.random() < 0.25 else [first]
    weights, scenarios = zip(
        (0.55, turn(question, answer, found, tracked)),
        (0.22, turn(f"When does order {order} arrive?", answer, tracked)),
        (0.08, turn(f"Please refund order {order}.", "It is refunded.", tracked, refunded)),
        (0.05, turn(f"Order {order} never came.", "It is refunded.", delivered, refunded)),
        (0.06, turn(question, answer, found, timed_out, tracked)),
        (0.025, turn(question, f"Good news: it arrives on {day}.", found, track(order, _STALE))),
        (0.012, turn(f"I want my money back for {order}.", "It is refunded.", refunded)),
        strict=True,
    )
    return random.choices(scenarios, weights)
