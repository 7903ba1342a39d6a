"""From traces of requests to totals for windows of time."""
