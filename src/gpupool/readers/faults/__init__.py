"""From tables of outages, and of their start and end events, to faults."""
