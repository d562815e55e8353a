"""CEL conditions on values that came from JSON."""

import pytest

from otel_paef.rules.api import Undecided
from otel_paef.rules.own.conditions import Condition

ARGS = {"n": 5, "price": 2.5, "path": " Src/Main.PY "}


@pytest.mark.parametrize(
    "source",
    [
        "args.n % 2 == 1",
        "args.n % 2.0 == 1",
        "args.price % 1 != 0",
        "args.n % args.price == 0",
        "args.n * 2 == 10 && 2 * args.price == 5",
        "args.n + 1 == 6 && 10 - args.n == 5",
        "args.n / 2 == 2.5",
        "size(args.path) > args.n + 1",
        "args.price * 2.0 == 5.0",
        "args.path.trim().lowerAscii().endsWith('.py')",
        "args.path.split('/')[0].replace(' ', '').upperAscii() == 'SRC'",
        "args.path.substring(1, 4) == 'Src' && args.path.indexOf('/') == 4",
    ],
)
def test_arithmetic_and_string_functions_work(source):
    assert Condition(source, ()).holds({"args": ARGS}) is True
    assert Condition(f"!({source})", ()).holds({"args": ARGS}) is False


@pytest.mark.parametrize("source", ["args.n % 0 == 1", "args.n / 0 > 1", "args.path % 2 == 0"])
def test_arithmetic_without_an_answer_is_undecided(source):
    assert isinstance(Condition(source, ()).holds({"args": ARGS}), Undecided)
