"""Keeps spans in the spool until their trace is due, and has it evaluated."""
