"""The side that faces callers: their connections, keys, bodies and replies."""
