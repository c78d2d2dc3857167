"""How the gateway explains itself: logs, metrics, traces and dry runs."""
