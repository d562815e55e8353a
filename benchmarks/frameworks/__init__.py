"""Records real agent frameworks against a scripted model; see CONTRIBUTING.md."""
