"""Runs the machine's own programs."""

import shlex
import subprocess
from collections.abc import Iterable

from gpupool.domain.errors import PoolError

_TIMEOUT_S = 1800
_QUOTED_CHARACTERS = 600

# Another apt, such as the unattended one of a first boot, may hold the lists' lock, which is not waited for.
# Debian 13's package starts slurmd and waits 90 s for it, while it asks DNS for a configuration.
_INSTALL = """\
if [ "$(dpkg-query -Wf '${{Status}}\\n' {names} 2>/dev/null | grep -c ' ok installed')" != {count} ]; then
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    apt="apt-get -qq -y -oDPkg::Lock::Timeout=900 -oAcquire::Retries=3 -oDpkg::Options::=--force-confold"
    for try in 1 2 3 4; do $apt update && break; sleep 5; done
    hold=/run/systemd/system/slurmd.service.d/gpupool-install.conf
    mkdir -p "${{hold%/*}}"
    trap 'rm -f "$hold"' EXIT
    printf '[Unit]\\nConditionPathExists=/etc/slurm/slurm.conf\\n' > "$hold"
    dpkg --configure --pending >/dev/null 2>&1 || true
    $apt install --no-install-recommends {names} >/dev/null </dev/null
fi
"""


def install_script(packages: Iterable[str]) -> str:
    names = sorted(set(packages))
    return _INSTALL.format(names=shlex.join(names), count=len(names))


def run(*command: object, what: str = "", timeout_s: float = _TIMEOUT_S) -> str:
    words = [str(word) for word in command]
    what = what or shlex.join(words)
    try:
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout_s, cwd="/"
        )
    except subprocess.TimeoutExpired:
        raise PoolError(f"{what} did not end in {timeout_s:g} s") from None
    except OSError as error:
        raise PoolError(f"{what} failed: {error.strerror}") from None
    if done.returncode:
        raise PoolError(f"{what} failed: {last_words(done.stderr or done.stdout)}")
    return done.stdout


def attempt(*command: object) -> str:
    """What it printed, whether or not it worked."""
    try:
        words = [str(word) for word in command]
        return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace").stdout
    except OSError:
        return ""


def last_words(output: str) -> str:
    if "Traceback (most recent call last)" in output:
        output = output.strip().rpartition("\n")[2]
    return " ".join(output.split())[-_QUOTED_CHARACTERS:] or "it said nothing"
