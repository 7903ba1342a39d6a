"""`python doomed.py MOMENT FILE gpupool up ...`: a control plane that gets SIGKILL at one moment of a repair.

Some moments last only milliseconds, so it sends the signal itself. Its last act is to write its pid to FILE.
"""

import os
import signal
import sys
from pathlib import Path

from gpupool.cli.main import main
from gpupool.control.loop import ControlLoop
from gpupool.engines.slurm.steering.orders import Orders
from gpupool.providers.onprem.driver import OnPremProvider

SAVED = {
    "drain-saved": lambda repair: repair and repair.step == "drain",
    "reboot-saved": lambda repair: repair and repair.step == "reboot",
    "rebooting": lambda repair: repair and repair.step == "reboot" and repair.is_asked,
    "test-saved": lambda repair: repair and repair.step == "test",
    "testing": lambda repair: repair and repair.exam and repair.exam.is_launched,
    "return-saved": lambda repair: repair is None,
}
"""The cycle that saves such a repair does not get to act on it."""


def doom(moment, die):
    act, apply = ControlLoop._act, OnPremProvider.apply

    def act_unless_due(loop, actions):
        if SAVED[moment](next(iter(loop._pool.repairs.values()), None)):
            die()
        act(loop, actions)

    if moment == "half-isolated":
        Orders.set_down = lambda *_: die()
    elif moment == "reboot-unrecorded":
        OnPremProvider.apply = lambda *arguments: (apply(*arguments), die())
    else:
        ControlLoop._act = act_unless_due


if __name__ == "__main__":
    moment, epitaph = sys.argv[1], Path(sys.argv[2])

    def die():
        epitaph.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)

    doom(moment, die)
    del sys.argv[:3]
    main()
