"""Writes docs/rules.md from the built-in rules and their examples: python -m tests.support.rules_page"""

import json
from pathlib import Path

from otel_paef.rules.registry import BUILT_IN_RULES
from tests.support.scenarios import EXAMPLES

PAGE = Path(__file__).parents[2] / "docs" / "rules.md"

INTRODUCTION = """\
# Built-in rules

<!-- Generated from the rules' docstrings and rules/examples.yaml: python -m tests.support.rules_page -->

Each rule is shown with a run in which it fires, and a near miss in which it stays quiet.
`evaluation.disabled_checks` turns a rule off, and you can [write your own](own-rules.md).
"""


def _code(value):
    return f"`{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}`"


def _call(step):
    arguments = ", ".join(f"{name}={json.dumps(value)}" for name, value in step.get("with", {}).items())
    words = [f"after {step['after']} s,"] if step.get("after") else []
    words += [f'"{step["thought"]}"'] if "thought" in step else []
    words.append(_code(f"{step['call']}({arguments})"))
    for key, verb in (("gives", "gives"), ("raises", "raises"), ("shown", "and the model is shown")):
        words += [verb, _code(step[key])] if key in step else []
    return " ".join(words)


def _step(step):
    match step:
        case {"call": _}:
            return _call(step)
        case {"calls": calls}:
            return "at once: " + " and ".join(map(_call, calls))
        case {"say": text, "finish": reason}:
            return f'reply, ended by `{reason}`: "{text}"'
        case {"say": text}:
            return f'reply: "{text}"'
        case {"user": text}:
            return f'user: "{text}"'
        case {"model_error": message}:
            return f"the model call raises {_code(message)}"
        case {"run_error": message}:
            return f"the run raises {_code(message)}"
        case {"report": text}:
            return f'a sub-agent reports: "{text}"'
    raise ValueError(f"unknown step {step}")


def _run(scenario):
    lines = [f'user: "{scenario["request"]}"'] if "request" in scenario else []
    lines += [f"on offer: {', '.join(map(_code, scenario['tools']))}"] if "tools" in scenario else []
    steps = scenario["steps"]
    shown = list(map(_step, steps))
    if len(shown) > 6:
        shown[2:-1] = [f"{len(shown) - 3} more steps"]
    return "; ".join([*lines, *shown]).replace("\n", " ")


def _section(rule):
    example = EXAMPLES[rule.name]
    return (
        f"## {rule.name}\n\n{' '.join(rule.description.split())}\n\n"
        f"- **Fires:** {_run(example['fires'])}\n- **Quiet:** {_run(example['quiet'])}\n"
    )


def render():
    return "\n".join([INTRODUCTION, *map(_section, sorted(BUILT_IN_RULES, key=lambda rule: rule.name))])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
