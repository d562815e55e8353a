"""Steps to a directed acyclic graph of which step used whose output."""
