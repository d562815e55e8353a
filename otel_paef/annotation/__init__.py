"""The registry of our attributes and metrics, and the code that writes attributes on spans."""
