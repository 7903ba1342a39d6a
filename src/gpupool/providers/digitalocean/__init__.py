"""DigitalOcean: GPU Droplets under a contract."""
