"""A deterministic event simulator around the pool's own policy and autoscaler."""
