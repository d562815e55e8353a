"""Stands in for the agent's language model, so that the tutorial needs no key."""

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel


def scripted_model(customer: int, careless: bool) -> FunctionModel:
    """A model that serves one customer. If it is careless, the customer's number picks its mistake."""
    email = f"customer{customer}@example.com"
    verify = ToolCallPart("verify_identity", {"email": email, "zip_code": "94110"})
    look_up = ToolCallPart("list_orders", {"email": email})
    done = TextPart("I have refunded your kettle.")

    def refund(order_id: str) -> ToolCallPart:
        return ToolCallPart("issue_refund", {"order_id": order_id})

    sound = [verify, look_up, refund("A-1002"), done]
    mistakes = [
        [verify, refund("A-7734"), done],  # It makes the order's id up.
        [look_up, refund("A-1002"), done],  # It does not verify the customer.
        [verify, look_up, refund("A-1001"), done],  # It refunds the lamp.
    ]
    parts = iter(mistakes[customer % len(mistakes)] if careless else sound)

    async def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        return ModelResponse([next(parts)], finish_reason="stop")

    return FunctionModel(reply, model_name="scripted")
