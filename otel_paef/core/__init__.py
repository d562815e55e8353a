"""The one way from spans to annotated spans, with no I/O and no clock."""
