import random

import pytest

from otel_paef.dialects.loose import _read_repr, _read_simple_repr

PIECES = [
    *("'a'", "'None, True'", "'it\\'s'", '"it\'s"', "'é\t'", "''", "'", "[]", "{'k': 1}", "(1,)"),
    *("None", "True", "False", "null", "true"),
    *("0", "-0", "-0.0", "-3", "07", "1.10", "1e3", "9" * 19, "9" * 25),
]


@pytest.mark.parametrize("text", ["{'a': [1, -2.5, None], 'None': {'b': True}}", "['True', False]"])
def test_an_ordinary_repr_is_read_without_pythons_parser(text):
    assert _read_simple_repr(text) == _read_repr(text) is not None


def test_a_repr_that_is_respelled_as_json_means_what_it_does_to_python():
    draw = random.Random(0)
    respelled = 0
    for _ in range(5000):
        template = draw.choice(("[%s, %s]", "{%s: %s}", "[%s%s]", "{'k': [%s], 'k': %s}"))
        text = template % tuple(draw.choices(PIECES, k=2))
        if (value := _read_simple_repr(text)) is not None:
            respelled += 1
            assert repr(value) == repr(_read_repr(text)), text
    assert respelled > 200
