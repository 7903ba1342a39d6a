"""The console on a large pool."""
