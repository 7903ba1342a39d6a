"""The columns of a table of runs, as readers give it to the ledger."""

PERIOD = ("start_ms", "end_ms", "gpus")
"""Never null: two Int64 in UTC, and a Float64 above 0, since a MIG slice is part of a GPU."""

LABELS = ("pool", "project", "team", "user", "workload", "gpu_type", "lost_to")
"""Text. Each may be null, and is left out where no file has it. `lost_to` is `eviction` or `fault`."""
