"""Sends what the history's outbox holds: alerts to webhooks, and verdicts to backends as their own scores."""
