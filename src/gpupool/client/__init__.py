"""The typed Python API of a running pool."""
