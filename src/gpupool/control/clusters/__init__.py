"""What the loop does only on Slurm or Kubernetes, where others submit work too."""
