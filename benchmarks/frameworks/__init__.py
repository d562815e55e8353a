"""Records real agent frameworks against a scripted model; see docs/frameworks.md."""
