"""What a node should have: as the site says, or else as its GPUs' model does."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from gpupool.domain.gpu_models import short_gpu_type
from gpupool.domain.specs.health import Expected, Health


class Board(NamedTuple):
    """Of the GPUs that are joined by NVSwitches. Bandwidths are floors in GB/s, with NVLink SHARP off."""

    nvlinks: int
    pcie_lanes: int | None
    all_reduce_gbytes: int | None
    network_all_reduce_gbytes: int | None
    """With a port for each of eight GPUs, at the speed that is usual for the model."""


_BOARDS = {
    r"\bA100-SXM": Board(12, 16, 200, 150),
    r"\bH100[ -](80GB HBM3|SXM)|\bH200$": Board(18, 16, 330, 300),
    r"\bB200$": Board(18, 16, 600, 300),
    r"\bGB200$": Board(18, None, None, None),
}


def board_of(model: str | None) -> Board | None:
    return next((board for name, board in _BOARDS.items() if re.search(name, model or "")), None)


@dataclass(frozen=True)
class Profiles:
    site: Health
    gpu_type: str | None = None
    """Goes before what a model's name says."""

    def expected(self, model: str | None = None) -> Expected:
        """Output that names no model is taken to be of the site's only type."""
        by_type = self.site.expect
        gpu_type = self.gpu_type or (model and short_gpu_type(model))
        if not gpu_type and len(by_type) == 1:
            (gpu_type,) = by_type
        return by_type.get(gpu_type or "", Expected())
