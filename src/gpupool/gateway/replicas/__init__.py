"""The side that faces replicas: which may be used, whose turn it is, and the relay."""
