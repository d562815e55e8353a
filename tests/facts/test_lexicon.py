import pytest

from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.lexicon import WORDING, fold

ENTRIES = WORDING | {f"texts.{name}": entry for name, entry in TEXTS.items()}


@pytest.mark.parametrize("name", ENTRIES)
def test_each_entry_matches_its_example_and_not_its_near_miss(name):
    entry = ENTRIES[name]
    assert entry.search(fold(entry.matches))
    assert not entry.search(fold(entry.misses))
