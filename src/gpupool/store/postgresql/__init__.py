"""The store on PostgreSQL. It needs the extra `postgresql`, so only `places.server_at` imports it first."""
