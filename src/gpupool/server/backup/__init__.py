"""A pool in one file, and the way back from it."""
