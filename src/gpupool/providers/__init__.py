"""Whoever owns the machines: one protocol, and a driver for each."""
