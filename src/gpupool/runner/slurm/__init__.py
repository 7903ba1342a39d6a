"""What runs inside Slurm jobs: a job's task or leader, a guarantee's holder, and their steps."""
