"""Changes to Slurm's order, nodes and reservations, by which the policy's plans come true."""
