"""Run with the plan as JSON. It exits with 0 whenever it has given a result."""

import signal
import sys
from typing import NoReturn

import msgspec

from gpupool.agent.acceptance.exam import examine
from gpupool.domain.health.acceptance import ExamPlan
from gpupool.domain.specs.health import Expected
from gpupool.domain.units import MAX_GPUS_PER_NODE
from gpupool.health.acceptance import result_line

_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def _leave(number: int, _frame: object) -> NoReturn:
    """Children are ended on the way out, which a second signal must not cut short."""
    for one in _STOPS:
        signal.signal(one, signal.SIG_IGN)
    sys.exit(128 + number)


def _plan_in(arguments: list[str]) -> ExamPlan:
    if len(arguments) != 1:
        raise ValueError('give one argument, such as \'{"gpus": 8, "depth": "quick"}\'')
    plan = msgspec.json.decode(arguments[0], type=ExamPlan)
    if not 1 <= plan.gpus <= MAX_GPUS_PER_NODE:
        raise ValueError(f"`gpus` takes 1 to {MAX_GPUS_PER_NODE}")
    for key, amount in plan.expected.items():
        try:
            Expected.model_validate({key: amount})
        except Exception:
            raise ValueError(f"health.expect cannot have `{key}: {amount}`") from None
    return plan


def main() -> int:
    for number in _STOPS:
        signal.signal(number, _leave)
    try:
        plan = _plan_in(sys.argv[1:])
    except (ValueError, msgspec.DecodeError) as error:
        print(f"This is no plan for an acceptance test: {error}", file=sys.stderr)
        return 2
    print(result_line(examine(plan)), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
