"""A shop's refund agent, built with Pydantic AI and traced with OpenTelemetry. See docs/tutorial.md."""

import argparse
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ToolFailed
from scripted_model import scripted_model

ORDERS = {"A-1001": {"item": "lamp", "total": 40}, "A-1002": {"item": "kettle", "total": 25}}

agent = Agent(name="support", instructions=Path(__file__).with_name("instructions.md").read_text())


@agent.tool_plain
def verify_identity(email: str, zip_code: str) -> dict:
    """Check that the customer is who they say."""
    return {"verified": zip_code == "94110"}


@agent.tool_plain
def list_orders(email: str) -> dict:
    """List the customer's orders by id."""
    return ORDERS


@agent.tool_plain
def issue_refund(order_id: str) -> dict:
    """Refund an order in full."""
    if order_id not in ORDERS:
        raise ToolFailed("No such order")
    return {"status": "refunded", "amount": ORDERS[order_id]["total"]}


def turn_tracing_on(release: str) -> None:
    provider = TracerProvider(resource=Resource.create({"service.name": "shop", "service.version": release}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    Agent.instrument_all()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="1.0")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--careless", action="store_true", help="make three kinds of mistake in turn")
    options = parser.parse_args()

    turn_tracing_on(options.release)
    model = scripted_model("careless" if options.careless else "careful")
    for number in range(options.runs):
        request = f"Please refund my kettle. I am customer{number}@example.com, zip code 94110."
        print(agent.run_sync(request, model=model).output)


if __name__ == "__main__":
    main()
