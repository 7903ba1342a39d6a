"""What was measured: GPUs' readings and gateways' counts, each given to a stretch of time."""
