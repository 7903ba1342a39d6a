"""The launcher: the one process that may be privileged. It uses only the standard library."""
