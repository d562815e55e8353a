"""Stored evaluations, outcomes and windows."""
