"""What runs on each machine of a built cluster, and makes it what the keeper says."""
