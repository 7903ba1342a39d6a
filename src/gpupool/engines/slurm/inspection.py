"""What a cluster lacks for gpupool, and the lines that add it."""

from gpupool.domain.finding import Finding
from gpupool.engines.slurm.commands import Commands


def inspect(commands: Commands, prolog_path: str) -> list[Finding]:
    return []
