"""The small programs that the demo runs as work. They need no GPU, and only the standard library."""
