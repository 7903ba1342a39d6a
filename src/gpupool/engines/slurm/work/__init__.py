"""The pool's own jobs and steps: submitted once, followed to their end, and visited."""
