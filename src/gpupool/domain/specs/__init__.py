"""The files that people write: pools, jobs and endpoints."""
