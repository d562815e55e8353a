"""Reads spans from bytes and files, and writes them back. Knows nothing of agents."""
