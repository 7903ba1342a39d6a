"""The process on each Slurm node that carries its spool, logs and GPU readings to the control plane."""
