"""The shell around the core for trace files."""
