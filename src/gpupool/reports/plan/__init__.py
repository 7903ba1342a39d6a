"""How a plan is shown: in a terminal, and as a page to send."""
