"""Bytes and files to spans and back. Knows nothing of agents."""
