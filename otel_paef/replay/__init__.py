"""Asks a case's step again, and decides whether the new step still has the problem."""
