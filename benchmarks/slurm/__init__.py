"""The Slurm engine beside Slurm's own QOS preemption, each on a test cluster of its own. Needs root."""
