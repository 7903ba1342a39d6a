"""The engine for a Slurm cluster."""
