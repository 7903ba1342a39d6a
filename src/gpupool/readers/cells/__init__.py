"""From columns of text to numbers, times and lengths of time."""
