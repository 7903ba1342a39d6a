"""The service on a built cluster's head that owns its machines."""
