"""What carries out a plan and reports the truth."""
