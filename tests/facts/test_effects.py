"""A tool's effect decides whether a later lookup can make up for its failure."""

import json

import pytest

from otel_paef.facts.tool_contract import ToolContract
from otel_paef.model.vocabulary import ToolEffect
from otel_paef.testing import Agent


def verdict(tool, hint=None, annotations=None, **settings):
    agent = Agent()
    model, failed = agent.call(tool, {"account": 7}, error="timed out")
    failed.attributes["paef.hint.tool_effect"] = hint
    if annotations:
        model.attributes["gen_ai.tool.definitions"] = json.dumps([{"name": tool, "annotations": annotations}])
    agent.call("get_profile", {}, {"tier": "gold"})
    agent.say("You have the gold tier.")
    return agent.evaluate(**settings).verdict


@pytest.mark.parametrize(
    ("tool", "expected"), [("get_ledger", "recovered"), ("update_ledger", "failed"), ("ledger", "unknown")]
)
def test_the_verb_in_the_name_is_the_last_resort(tool, expected):
    assert verdict(tool) == expected


@pytest.mark.parametrize(
    ("tool", "effect", "expected"),
    [("update_ledger", ToolEffect.READS, "recovered"), ("get_ledger", ToolEffect.CHANGES, "failed")],
)
def test_a_declared_effect_outranks_the_name(tool, effect, expected):
    assert verdict(tool, tools={tool: ToolContract(effect=effect)}) == expected
    assert verdict(tool, hint=effect.value) == expected
    assert verdict(tool, annotations={"readOnlyHint": effect is ToolEffect.READS}) == expected
