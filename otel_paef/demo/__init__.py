"""A small agent, run through a real sidecar, to show what the sidecar finds."""
