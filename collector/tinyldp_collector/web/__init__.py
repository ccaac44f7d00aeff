"""The dashboard, the JSON API, /healthz and /metrics."""
