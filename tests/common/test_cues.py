import random
import re

import pytest

from otel_paef.common.cues import cues_of


@pytest.mark.parametrize(
    ("pattern", "cues"),
    [
        (r"\bfully booked\b", {"fully booked"}),
        (r"timed? ?out", {"time"}),
        (r"(?:permission|access) to", {"permission", "access"}),
        (r"(?:temporarily )?down|gone", {"down", "gone"}),
        (r"(?!tried|checked)\w+ed", {"ed"}),
        (r"a[)|\]]{1,2}\.log", {".log"}),
        (r"x\uff1a", {"x"}),
        (r"(?i:error)", {""}),
        (r"\d+|none", {"", "none"}),
    ],
)
def test_cues(pattern, cues):
    assert cues_of(pattern) == cues


def random_pattern(chance, depth=0):
    def piece():
        if depth < 2 and chance.random() < 0.25:
            opening = chance.choice(["(", "(?:", "(?m:", "(?i:", "(?!", "(?="])
            atom = f"{opening}{random_pattern(chance, depth + 1)})"
        else:
            atom = chance.choice(["a", "a", "b", "b", "A", ".", r"\.", r"\w", r"\x61", "[]a|]", "[^b]"])
        return atom + chance.choice(["", "", "", "", "?", "*", "+?", "{0,2}", "{2}"])

    return "|".join(
        "".join(piece() for _ in range(chance.randint(1, 4))) for _ in range(chance.randint(1, 2))
    )


def test_a_text_that_matches_holds_a_cue():
    chance = random.Random(1)
    texts = ["".join(chance.choices("ab.", k=chance.randint(0, 5))) for _ in range(60)]
    for pattern in (random_pattern(chance) for _ in range(500)):
        cues = cues_of(pattern)
        for text in filter(re.compile(pattern).search, texts):
            assert any(cue in text for cue in cues), (pattern, text)
