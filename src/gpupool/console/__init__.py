"""The web console: pages that are rendered on the server, and kept up to date by server-sent events."""
