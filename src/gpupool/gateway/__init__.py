"""The process that carries inference traffic."""
