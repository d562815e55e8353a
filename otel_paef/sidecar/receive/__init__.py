"""Takes OTLP requests and outcomes, and stores them before it answers."""
