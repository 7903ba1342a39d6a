"""What a cluster's spec says under each cloud's name."""
