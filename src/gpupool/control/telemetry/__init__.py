"""What the control plane does with GPU readings."""
