"""Who may do what: tokens, sessions, keys and secrets."""
