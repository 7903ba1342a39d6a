"""The process on each Slurm node that carries its spool, logs, readings and health to the control plane."""
