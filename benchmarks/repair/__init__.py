"""How soon a job runs again after one of its nodes fails, under gpupool and under Slurm alone. Needs root."""
