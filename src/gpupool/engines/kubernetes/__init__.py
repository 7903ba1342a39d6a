"""The Kubernetes engine: the policy places work, and each task is a pod that is pinned to its node."""
