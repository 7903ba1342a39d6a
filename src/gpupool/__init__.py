"""Run training and inference together on one prioritized pool of GPUs."""
