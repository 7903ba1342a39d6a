"""Under Soperator, a repair stands still while Soperator has its node, and replacing is left to it."""

from gpupool.control.pool import Pool
from gpupool.control.repair import evacuation
from gpupool.control.repair.round import Round, enter
from gpupool.domain.health.outage import ROUTINE_TEST
from gpupool.domain.health.repair import Repair, Step
from gpupool.domain.health.rule import Action

_REMEDY_STEPS = Step.RESET, Step.REBOOT, Step.REPLACE


def runs_cluster(pool: Pool) -> bool:
    return pool.soperators_nodes is not None


def has(pool: Pool, name: str) -> bool:
    return name in (pool.soperators_nodes or ())


def how_to_hand_over(name: str, remedy: Action) -> str:
    """For a person to run. The pool never writes these reasons, since Soperator acts on them at once."""
    is_replaced = remedy is Action.REPLACE
    reason = "[hardware_problem] WHY" if is_replaced else "[compute_maintenance] node reboot process"
    command = f'scontrol update NodeName={name} State=DRAIN Reason="{reason}"'
    deed = "replaces" if is_replaced else "reboots"
    return f"Soperator {deed} this cluster's nodes. To hand it over, run `{command}`"


def stand_by(this: Round, name: str, repair: Repair) -> None:
    """The repair is kept, since Soperator may give the node back without having cured the pool's finding."""
    pool = this.pool
    if repair.cause == ROUTINE_TEST or repair.step is Step.PARTNER:
        enter(pool, name, Step.RETURN)
    elif repair.step is Step.TEST:
        enter(pool, name, Step.DRAIN, remedy=Action.TEST, urgency="when-idle")
    elif repair.step in _REMEDY_STEPS and not repair.is_asked:
        enter(pool, name, Step.DRAIN)
    elif repair.step is Step.DRAIN:
        evacuation.move_work(this, name, repair.urgency)
