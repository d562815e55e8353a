"""Writes docs/rules.md from the built-in rules' docstrings: python -m tests.support.rules_page"""

from pathlib import Path

from otel_paef.rules.registry import BUILT_IN_RULES

PAGE = Path(__file__).parents[2] / "docs" / "rules.md"

INTRODUCTION = """\
# Built-in rules

<!-- Generated: python -m tests.support.rules_page -->

[The examples](../otel_paef/rules/examples.yaml) show a run in which each rule fires, and a near miss.
`evaluation.disabled_checks` turns a rule off, and you can [write your own](own-rules.md).

| Rule | Fires when |
|---|---|
"""


def render():
    rules = sorted(BUILT_IN_RULES, key=lambda rule: rule.name)
    return INTRODUCTION + "".join(
        f"| `{rule.name}` | {' '.join(rule.description.split())} |\n" for rule in rules
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
