"""Finds the step that broke an agent's run, and marks it on the OpenTelemetry spans."""
