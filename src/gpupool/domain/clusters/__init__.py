"""What exists only where Slurm or Kubernetes runs the work."""
