"""Stores all that is acknowledged and not yet exported, and the runs that may be evaluated again."""
