"""Assembles and runs the control plane process."""
