"""Makes this machine the head of a new cluster. Its secrets are made here, and never reach the operator."""

import os
import secrets
import sys
import time

import msgspec

from gpupool.cluster import places
from gpupool.cluster.keeper import membership, tls
from gpupool.cluster.keeper.roster import Roster
from gpupool.cluster.machine import installer
from gpupool.cluster.wishes import Founding
from gpupool.home import write_private

ROSTER = places.KEEPER_HOME / "roster.json"


def first_roster(founding: Founding, now_ms: int) -> Roster:
    roster = Roster(
        id=secrets.token_hex(4),
        spec=founding.wish.spec,
        release=founding.release,
        releases=[founding.release],
        munge_key=secrets.token_urlsafe(128),
        admin_key=founding.admin_key,
        authority=tls.new_authority(founding.wish.spec["name"], now_ms),
    )
    membership.grant(roster, founding.wish, now_ms, {})
    return roster


def main() -> None:
    os.umask(0o022)
    founding = msgspec.json.decode(sys.stdin.buffer.read(), type=Founding)
    if not ROSTER.exists():
        places.KEEPER_HOME.mkdir(mode=0o700, exist_ok=True)
        write_private(ROSTER, msgspec.json.encode(first_roster(founding, time.time_ns() // 1_000_000)))
    installer.activate(
        msgspec.json.decode(ROSTER.read_bytes(), type=Roster).release.parts(is_controller=True)
    )
    installer.start("gpupool-cluster", "the keeper of this cluster's machines", "keeper.process")
