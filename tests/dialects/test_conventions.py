"""Shapes that the recorded stacks do not show."""

import json

import pytest

from otel_paef.dialects.loose import parse
from otel_paef.testing import Agent
from tests.support.spans import ids

CALL = {"id": "c1", "function": {"name": "get_room", "arguments": '{"room_id": "R-999"}'}}
QUESTION = {"role": "user", "content": "Is R-204 free?"}
CHAT = {"gen_ai.operation.name": "chat"}

REQUESTS_FOR_A_TOOL = {
    "message events": (
        CHAT,
        [
            ("gen_ai.user.message", {"content": QUESTION["content"]}),
            ("gen_ai.choice", {"message": json.dumps({"tool_calls": [CALL]})}),
        ],
    ),
    "content events": (
        {"gen_ai.request.model": "m"},
        [
            ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps([QUESTION])}),
            (
                "gen_ai.content.completion",
                {"gen_ai.completion": json.dumps([{"role": "assistant", "tool_calls": [CALL]}])},
            ),
        ],
    ),
    "structured details": (
        CHAT,
        [
            (
                "gen_ai.client.inference.operation.details",
                {
                    "gen_ai.input.messages": [QUESTION],
                    "gen_ai.output.messages": [{"role": "assistant", "tool_calls": [CALL]}],
                },
            )
        ],
    ),
    "flattened OpenLLMetry": (
        {
            "llm.request.type": "chat",
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": QUESTION["content"],
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.tool_calls.0.id": "c1",
            "gen_ai.completion.0.tool_calls.0.name": "get_room",
            "gen_ai.completion.0.tool_calls.0.arguments": CALL["function"]["arguments"],
        },
        [],
    ),
}


@pytest.mark.parametrize(("attributes", "events"), REQUESTS_FOR_A_TOOL.values(), ids=REQUESTS_FOR_A_TOOL)
def test_prompt_and_request_are_read_well_enough_to_catch_an_invented_id(attributes, events):
    agent = Agent()
    model = agent.span(attributes, events=events)
    tool = agent.run({"id": "c1", "name": "get_room", "arguments": {"room_id": "R-999"}}, error="not found")

    marks = agent.evaluate()
    assert marks.sources(tool) == ids(model)
    assert marks.verdicts(model, tool) == ["root_cause", "propagated"]


@pytest.mark.parametrize(
    ("text", "value", "cut"),
    [
        ('"{\\"a\\": 1}"', {"a": 1}, False),
        ("{'a': None, 'b': (1, True)}", {"a": None, "b": [1, True]}, False),
        ('{"a": "cut he', {"a": "cut he"}, True),
        ("[note] plain text", "[note] plain text", False),
        ("{__import__('os')}", "{__import__('os')}", False),
    ],
)
def test_loose_values(text, value, cut):
    assert parse(text) == (value, cut)


def test_nesting_too_deep_to_parse_stays_text():
    assert parse("[" * 100_000)[0] == "[" * 100_000


def test_hints_of_the_wrong_type_are_ignored():
    agent = Agent()
    answer = agent.say("Hello.")
    answer.attributes |= {"paef.hint.step_type": 3, "paef.hint.confidence": 7.0, "paef.hint.impacts": "many"}

    marks = agent.evaluate()[answer]
    assert (marks["step.type"], marks["step.confidence_source"]) == ("SYNTH", "inferred")
