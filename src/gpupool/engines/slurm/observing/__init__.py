"""What Slurm says of its nodes, jobs and configuration, in the pool's terms."""
