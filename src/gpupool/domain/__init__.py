"""Frozen types, one concept a file."""
