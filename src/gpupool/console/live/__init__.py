"""What keeps open pages up to date without holding up the control loop."""
