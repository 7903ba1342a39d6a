"""The endpoint loop: scaling, rolling updates, and undoing those that fail."""
