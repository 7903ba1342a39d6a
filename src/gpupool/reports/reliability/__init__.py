"""A report of reliability, in words and tables."""
