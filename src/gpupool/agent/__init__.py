"""The process on each Slurm node that carries its spool and logs to the control plane."""
