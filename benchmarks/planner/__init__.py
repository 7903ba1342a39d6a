"""The planner on the ITP trace, beside a bare queue simulation."""
