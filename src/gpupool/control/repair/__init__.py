"""The node loop: it finds failing nodes, and drains, repairs, tests and returns them."""
