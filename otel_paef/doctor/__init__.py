"""Finds what traces lack, what that rules out, and the setting that mends it."""
