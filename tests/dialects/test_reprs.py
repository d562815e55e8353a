import random

import pytest

from otel_paef.dialects.reprs import _read_as_json, _read_as_python

VALUES = r"""
    'a' 'None,True' 'it\'s' "it's" '{"a":1}' '\"' '\\' '\\"' '\\n' '\n\t' '\x41' '\/' '\ud83d\ude00'
    'é' '' b'a' ' " \ [] {'k':1} (1,) None True False null true
    0 -0 -0.0 -3 07 1.10 1e3 9999999999999999999999999
"""


@pytest.mark.parametrize("value", [{"a": [1, -2.5, None], "None": {"b": True}}, ["it's", '{"a": "\\\n\'"}']])
def test_an_ordinary_repr_is_read_without_pythons_parser(value):
    assert _read_as_json(repr(value)) == value


def test_a_repr_that_is_read_as_json_means_what_it_does_to_python():
    draw = random.Random(0)
    read = 0
    for _ in range(5000):
        template = draw.choice(("[%s, %s]", "{%s: %s}", "[%s%s]", "{'k': [%s], 'k': %s}", '"%s%s]'))
        text = template % tuple(draw.choices(VALUES.split(), k=2))
        if (value := _read_as_json(text)) is not None:
            read += 1
            assert repr(value) == repr(_read_as_python(text)), text
    assert read > 200
