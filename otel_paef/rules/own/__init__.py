"""The user's own rules: declared in the settings, written in Python, or a declared workflow."""
