"""A Model Context Protocol server over the typed client, so with the rights of its token."""
