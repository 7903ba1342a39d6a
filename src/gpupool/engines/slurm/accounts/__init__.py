"""The policy as Slurm accounts, QOS and limits."""
