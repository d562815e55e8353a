"""The page: saved as one file that works offline, or served live by `otel-paef ui`."""
