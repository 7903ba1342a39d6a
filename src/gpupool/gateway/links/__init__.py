"""Between the control plane and its gateways: routes go one way, and loads and counts the other."""
