"""From the evidence to one history: on one clock, with every row given a pool, a team and a GPU type."""
