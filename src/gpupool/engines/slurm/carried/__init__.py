"""What the nodes' agents carry up, kept apart from the pool's database."""
