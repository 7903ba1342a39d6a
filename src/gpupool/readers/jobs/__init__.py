"""From tables of jobs or demand to runs."""
