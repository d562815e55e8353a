import random

from otel_paef.assembly.tokens import leaf_texts, leaves, telling, tokens

WORDS = [
    "Order",
    "ORD-1.",
    "a_b",
    "1,250.50",
    "(x)",
    "é",
    "10:30:00",
    "see:",
    "a@b.c",
    "-",
    " 5 May ",
    "注文12",
]


def test_a_long_text_has_the_tokens_of_its_short_parts():
    draw = random.Random(0)
    for _ in range(200):
        parts = ["".join(draw.choices(WORDS, k=2)) for _ in range(40)]
        assert tokens(" | ".join(parts)) == set().union(*map(tokens, parts))


def test_leaf_texts_are_the_leaves_without_their_keys():
    value = {"a": [1, {"ORD-1": "x", "b": None}, True], "c": 2.5, "d": "", "e": {}}
    assert leaf_texts(value) == [str(leaf) for _, leaf in leaves(value)] == ["", "2.5", "ORD-1", "x", "1"]


def test_common_and_short_tokens_do_not_tell():
    assert telling(tokens("The a 7 of b2 42 cat")) == {"b2", "42", "cat"}
    assert telling(tokens("The é où été b2")) == {"été", "b2"}
