"""How long a pool makes people wait, and what it costs while nothing happens."""
