"""Spans to steps, and steps to a graph of which one used whose output."""
