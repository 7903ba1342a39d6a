"""Work from another machine: uploaded folders, visits to running tasks, and the end of idle shells."""
