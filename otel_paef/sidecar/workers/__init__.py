"""The processes that evaluate traces."""
