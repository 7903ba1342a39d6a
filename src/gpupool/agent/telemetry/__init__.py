"""GPU readings, from the driver to the control plane.

probe ──pipe──> monitor ──> buffer on disk ──> courier ──> the agents' port, or the sink itself

Only the probe touches the driver, which can hang for good. The monitor keeps its time and its deadline.
"""
