"""Gathers every package's settings, from flags, variables and the settings file."""
