"""Jobs and endpoints from submission to end: admission, waiting, launches and runs."""
