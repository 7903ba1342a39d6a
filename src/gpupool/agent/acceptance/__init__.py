"""The acceptance test: a program that runs as a job on a whole node, or on two."""
