"""How long one decision of the bare policy takes in a large, full pool with a long queue."""
