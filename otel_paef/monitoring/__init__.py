"""Watches runs for alerts: those of the history, or those of trace files."""
