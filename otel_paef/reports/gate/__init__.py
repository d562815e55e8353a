"""The gate's decision for a terminal, a pull request and a CI system."""
