"""Saved logs, and the output of tools that test a node."""
