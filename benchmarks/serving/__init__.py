"""Requests' waits on a real pool, with and without a flood of training."""
