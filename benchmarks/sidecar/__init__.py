"""Benchmarks of `otel-paef serve`. Run each from the repository's root, with `python -m`."""
