"""The usage report, in every format."""
