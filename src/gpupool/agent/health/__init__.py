"""Looks at the node that it runs on."""
