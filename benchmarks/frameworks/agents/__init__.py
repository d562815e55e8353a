"""The same agent in each framework.

A module has `instrument(content)`, called once, and `run(scenario, model_url)`.
"""

from typing import Any

from benchmarks.frameworks.scenarios import Scenario

MODEL = "gpt-4o-mini"
ROLE = "You run the operations desk of a wind farm operator. Check the tools before you answer."
PLANNER = "crew_planner"
PLANNER_ROLE = "You book maintenance crews."


def openinference_options(content: bool) -> dict[str, Any]:
    from openinference.instrumentation import TraceConfig

    return {"config": TraceConfig(hide_inputs=not content, hide_outputs=not content)}


def delegates(scenario: Scenario) -> bool:
    return any(turn.hands_off for turn in scenario.turns)
