"""Decides what findings mean for a run: recovery, blame and scores."""
