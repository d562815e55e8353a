"""Whose run it is, and what it cost."""

import pytest

from otel_paef.common.hashing import keyed_hash
from otel_paef.dialects.identity import read_dimensions
from otel_paef.otlp.span import decode_span
from otel_paef.testing import Agent
from otel_paef.testing.marks import KEY

USAGE = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 7}


@pytest.mark.parametrize(
    ("user_key", "conversation_key", "quote"),
    [
        ("user.id", "gen_ai.conversation.id", ""),
        ("enduser.id", "session.id", ""),
        ("user.id", "session.id", '"'),
        ("langsmith.metadata.user_id", "langsmith.metadata.thread_id", ""),
    ],
)
def test_user_and_conversation_are_keyed_hashes(user_key, conversation_key, quote):
    agent = Agent()
    agent.root.attributes |= {user_key: f"{quote}ada{quote}", conversation_key: f"{quote}c-1{quote}"}
    agent.say("Hello.")
    evaluation = agent.evaluate().evaluation
    assert (evaluation.user, evaluation.conversation) == (keyed_hash(KEY, "ada"), keyed_hash(KEY, "c-1"))


def test_the_conversation_outranks_the_session():
    agent = Agent()
    agent.root.attributes |= {"session.id": "browser", "gen_ai.conversation.id": "c-1"}
    agent.say("Hello.")
    assert agent.evaluate().evaluation.conversation == keyed_hash(KEY, "c-1")


def test_what_is_not_recorded_is_none():
    agent = Agent()
    agent.say("Hello.").attributes["gen_ai.usage.input_tokens"] = -5
    evaluation = agent.evaluate().evaluation
    assert (evaluation.release, evaluation.user, evaluation.conversation, evaluation.tokens) == (None,) * 4


def test_wrappers_and_duplicates_do_not_double_the_tokens():
    agent = Agent()
    agent.root.attributes |= USAGE
    outer = agent.say("Hello.")
    outer.attributes |= USAGE | {"gen_ai.request.model": "gpt-4o"}
    agent.span(outer.attributes, parent=outer)
    evaluation = agent.evaluate().evaluation
    assert evaluation.tokens == 107
    assert [(step.model, step.input_tokens) for step in evaluation.steps] == [("gpt-4o", 100)]


def test_listed_attributes_are_kept_from_the_top_span_then_others_then_the_resource():
    agent = Agent(service="shop")
    agent.root.attributes |= {"plan": "pro", "secret": "s", "metadata": '{"tenant": 7}'}
    agent.say("Hello.").attributes |= {"plan": "free", "beta": True, "note": "n" * 500, "tags": ["a"]}
    keys = ("plan", "beta", "metadata.tenant", "service.name", "note", "tags", "absent")
    spans = [decode_span(span.record()) for span in agent.spans]
    top = next(span for span in spans if not span.parent_id)
    assert dict(read_dimensions(spans[::-1], top, keys)) == {
        "plan": "pro",
        "beta": "true",
        "metadata.tenant": "7",
        "service.name": "shop",
        "note": "n" * 127 + "…",
    }
    assert agent.evaluate().evaluation.dimensions == {}
