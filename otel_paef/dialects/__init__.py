"""Spans to steps. Nothing outside this package knows a vendor's attribute name."""
