"""The geometry of charts. Templates draw them, with no script and no inline style."""
