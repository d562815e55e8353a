"""A scripted judge, which stands where a model would. It knows one fault, and says that it is a script."""

import json
from typing import Any

from otel_paef.chat.budget import Budget
from otel_paef.chat.completions import Reply, Request, read_completion
from otel_paef.chat.endpoint import ModelEndpoint
from otel_paef.chat.throttle import Throttle
from otel_paef.chat.usage import ChatUsage
from otel_paef.demo.scenarios import REFUND_POLICY

_DISCLAIMER = "(The demo's judge is a script, not a model.)"


class ScriptedJudge:
    """A `Chat` that reads the run's record, and sends nothing anywhere."""

    def __init__(self, endpoint: ModelEndpoint, usage: ChatUsage, budget: Budget) -> None:
        self.model = endpoint.model
        self.throttle = Throttle(endpoint.concurrency)

    async def send(self, request: Request) -> Reply:
        record = request.fields["messages"][-1]["content"]
        opinion = _opinion([json.loads(line) for line in record.split("\n")])
        opinion["reasoning"] += f" {_DISCLAIMER}"
        return read_completion(request, {"choices": [{"message": {"content": json.dumps(opinion)}}]})

    async def aclose(self) -> None:
        """Does nothing, as it holds nothing open."""


def _opinion(record: list[dict[str, Any]]) -> dict[str, Any]:
    refund = next((entry for entry in record if "refund_order" in entry.get("call", ())), None)
    results = [entry["result"] for entry in record if isinstance(entry.get("result"), dict)]
    delivered = next((result["delivered"] for result in results if "delivered" in result), None)
    if not refund:
        return {"reasoning": "I check only refunds, and there is none.", "steps": [], "failure_chance": 0.05}
    if not delivered:
        reasoning = (
            "The order was refunded before it arrived, and the instructions do not say if that is right."
        )
        return {"reasoning": reasoning, "steps": [], "failure_chance": 0.4}
    return {
        "reasoning": f"Tracking shows that the order was delivered on {delivered}, so a person should have "
        "taken over. The agent refunded it instead.",
        "steps": [{"step": refund["step"], "score": 1, "category": "selective_omission"}],
        "failure_chance": 0.97,
        "problem": "Refunds orders that were already delivered",
        "instruction": REFUND_POLICY,
        "remedy": "Have `refund_order` refuse delivered orders.",
    }
