"""The control plane with 2,048 nodes, 16,384 GPUs and 20,000 waiting jobs, and with a tenth of each."""
