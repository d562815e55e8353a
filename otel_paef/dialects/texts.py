"""The fixed texts that frameworks, libraries and test runners write."""

from otel_paef.common.lexicon import load_lexicon

TEXTS = load_lexicon("otel_paef.dialects", "texts.toml")
