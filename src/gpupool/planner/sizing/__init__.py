"""The fewest nodes at which a replay meets its target."""
