"""Jobs that wait for others, and arrays. Both become ordinary jobs, so every engine runs them alike."""
