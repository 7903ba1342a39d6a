"""The wrapper around each run. Standard library only, so that it starts fast anywhere."""
