"""What the pool's own processes say to each other."""
