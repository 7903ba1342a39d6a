"""Keeps the pool of a built cluster on the groundwork that its keeper writes."""

from pathlib import Path

from pydantic import ValidationError

from gpupool.control import policy_change
from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.domain.errors import Unavailable
from gpupool.domain.event import POOL_ACTOR
from gpupool.domain.specs.groundwork import Groundwork

_LOOK_EVERY_S = 1.0


def lay(pool: Pool, path: Path) -> None:
    try:
        groundwork = Groundwork.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is damaged"
        raise Unavailable(
            f"cannot read {path}: {cause}. `systemctl restart gpupool-machine` writes it"
        ) from None
    if groundwork != pool.groundwork:
        with pool.changing():
            policy_change.put_in_force(pool, groundwork.under(pool.spec), POOL_ACTOR)
        pool.groundwork = groundwork


def follower(pool: Pool, path: Path) -> Chore:
    def look() -> list[str]:
        lay(pool, path)
        return []

    return Chore("groundwork", look, _LOOK_EVERY_S)
