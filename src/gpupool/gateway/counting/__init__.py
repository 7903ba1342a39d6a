"""Tokens, tallies and pulses: how they are read from traffic, kept, and sent up."""
