"""The control loop: observe, decide, record, act."""
