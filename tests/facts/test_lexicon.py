import pytest

from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.lexicon import WORDING, fold

ENTRIES = WORDING | {f"texts.{name}": entry for name, entry in TEXTS.items()}


@pytest.mark.parametrize("name", ENTRIES)
def test_each_entry_matches_its_example_and_not_its_near_miss(name):
    entry = ENTRIES[name]
    assert entry.search(fold(entry.matches))
    assert not entry.search(fold(entry.misses))


@pytest.mark.parametrize("name", ENTRIES)
def test_cues_and_keywords_change_no_answer(name):
    entry = ENTRIES[name]
    words = [word.replace("_", " ").replace("*", "s") for word in entry.words.split()]
    texts = [fold(text) for other in ENTRIES.values() for text in (other.matches, other.misses)]
    texts += [form.format(word) for word in words for form in ("{}", "é, {}.", "é{}", "{}_id", "a{}b")]
    assert [text for text in texts if entry.occurs_in(text)] == list(filter(entry.regex.search, texts))
