"""Runs one workload on a real pool and in the planner's simulator, and compares what came of it."""
