"""What the control plane makes of the traffic that gateways tell it of."""
