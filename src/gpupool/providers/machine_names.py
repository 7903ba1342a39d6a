"""A machine's name, in the clouds where it must be unique."""

from gpupool.providers.cloud import Launch


def machine_name(launch: Launch) -> str:
    """One for each key: a replacement cannot collide with its forerunner, nor a repeat make a second."""
    return f"{launch.node}-{launch.key[:8]}"
