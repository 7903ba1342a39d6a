"""Plays a kind of scenario for many seeds."""

from collections import Counter


def play_all(scenario, seeds):
    """Returns how often each kind of moment came."""
    seen = Counter()
    for seed in seeds:
        try:
            seen += scenario(seed).play()
        except Exception as failure:
            failure.add_note(f"replay it with: python -m {scenario.__module__} {seed}")
            raise
    return seen
