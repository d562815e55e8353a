"""The way from a test suite to the gate: a pytest plugin that records each test as a case."""
