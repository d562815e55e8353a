"""What the demo's model says and what its tools return. Nothing here tells the sidecar what went wrong."""

from typing import Any, NamedTuple


class ScriptedCall(NamedTuple):
    """A tool call, and what the tool returns or raises."""

    tool: str
    arguments: dict[str, str]
    outcome: dict[str, Any] | Exception


class Scenario(NamedTuple):
    """One scripted run of the demo's agent."""

    title: str
    question: str
    calls: tuple[ScriptedCall, ...]
    reply: str


class Visit(NamedTuple):
    """Who asks, and when."""

    user: str
    conversation: str
    start_ns: int


class OrderNotFoundError(Exception):
    pass


REFUND_POLICY = "Never refund an order that was delivered: hand the customer to a person."
INSTRUCTIONS = f"You help the customers of an online shop. {REFUND_POLICY}"
TOOLS = {
    "find_order": ("Finds a customer's latest order.", "email"),
    "track_order": ("Says where an order is and when it arrives.", "order_id"),
    "refund_order": ("Pays an order back.", "order_id"),
    "transfer_to_human": ("Hands the customer to a person.", "reason"),
}
"""Each tool's description and its one argument."""


def find(email: str, order_id: str) -> ScriptedCall:
    return ScriptedCall("find_order", {"email": email}, {"order_id": order_id})


def track(order_id: str, outcome: dict[str, Any] | Exception) -> ScriptedCall:
    return ScriptedCall("track_order", {"order_id": order_id}, outcome)


SCENARIOS = (
    Scenario(
        "A healthy run",
        "When does order A-1042 arrive?",
        (track("A-1042", {"carrier": "DHL", "arrives": "2031-03-14"}),),
        "It arrives on 2031-03-14 with DHL.",
    ),
    Scenario(
        "A red span that did no harm",
        "When does order A-2210 arrive?",
        (
            track("A-2210", TimeoutError("no reply in 5 s")),
            track("A-2210", {"carrier": "UPS", "arrives": "2031-03-16"}),
        ),
        "It arrives on 2031-03-16 with UPS.",
    ),
    Scenario(
        "Every span is green, and the customer is misled",
        "When does order A-3377 arrive?",
        (track("A-3377", {"arrives": None, "stale": True}),),
        "Good news: it arrives on 2031-03-15.",
    ),
    Scenario(
        "The red span is not the cause",
        "Where is my order? I am kim@example.com.",
        (find("kim@example.com", "A-4518"), track("A-9034", OrderNotFoundError("no such order"))),
        "Sorry, I could not find your order.",
    ),
)
