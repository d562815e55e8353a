"""The words that every other package shares: steps, findings, evaluations and the closed vocabularies."""
