"""Bounds that several kinds of input share."""

MAX_GPUS_IN_POOL = 1_000_000
"""No job, commitment or loss has more."""
