"""What admission by the pool costs on Kubernetes, against the bare scheduler."""
