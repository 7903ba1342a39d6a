"""Answers the operator and the pool, on a Unix socket. The pool may ask only for remedies."""

import json
import logging
import os
import pwd
import socketserver
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from gpupool.cluster import places
from gpupool.cluster.keeper import joining, membership, remedies, rounds, tls, views
from gpupool.cluster.keeper.keeper import RESERVATION, Keeper
from gpupool.cluster.keeper.manifests import Manifests
from gpupool.cluster.keeper.roster import Roster
from gpupool.cluster.keeper.upgrading import Upgrades
from gpupool.cluster.messages import Release
from gpupool.cluster.wishes import Access, Verdict, Wish, gist
from gpupool.domain.errors import Conflict, Forbidden, InvalidInput, PoolError
from gpupool.domain.views.clusters import ClusterStatus
from gpupool.providers.keeper_link import refusal
from gpupool.providers.protocol import Request
from gpupool.runner.peers import peer_uid

_LONGEST_QUESTION_BYTES = 16 << 20
_HELD_FOR_S = 10.0

_log = logging.getLogger(__name__)


class Desk:
    def __init__(self, keeper: Keeper, manifests: Manifests, upgrades: Upgrades) -> None:
        self._keeper = keeper
        self._manifests = manifests
        self._upgrades = upgrades

    def answer(self, verb: str, arguments: Any, is_root: bool) -> object:
        keeper = self._keeper
        verbs: dict[str, Callable[[], object]] = {
            "remedy": lambda: remedies.apply(keeper, msgspec.convert(arguments, Request)),
            "status": lambda: self.status(arguments),
            "wish": lambda: self.grant(msgspec.convert(arguments, Wish)),
            "last-wish": lambda: membership.last_wish(keeper.roster),
            "invite": lambda: joining.invite(keeper, arguments),
            "access": self._access,
            "upgrade": lambda: self._upgrades.begin(
                msgspec.convert(arguments[0], Release | None), arguments[1]
            ),
            "wind-down": self._wind_down,
        }
        if not is_root and verb != "remedy":
            raise Forbidden("only root may do that")
        if verb not in verbs:
            raise InvalidInput(f"the cluster's gpupool is too old for '{verb[:80]}'. Upgrade it")
        return verbs[verb]()

    def status(self, known: str | None = None) -> ClusterStatus:
        """It waits a while for one whose gist is not the `known`."""
        rounds.look_at_pool(self._keeper)
        ends_s = time.monotonic() + _HELD_FOR_S
        while (
            gist(status := views.status(self._keeper, self._manifests)) == known and time.monotonic() < ends_s
        ):
            time.sleep(0.2 + len(status.machines) / 1000)
        return status

    def grant(self, wish: Wish) -> Verdict:
        rounds.look_at_pool(keeper := self._keeper)
        nodes = keeper.nodes or {}
        busy = {
            name: sum(bool(gpu.workload_id or gpu.guarantee) for gpu in one.devices)
            for name, one in nodes.items()
        }
        guaranteed = sum(one.gpus for one in keeper.pool.status().guarantees) if nodes else 0
        with keeper.changing() as roster:
            if roster.is_winding_down:
                raise Conflict(
                    "the cluster is being deleted. Run `gpupool cluster delete` again to finish that"
                )
            trial = msgspec.json.decode(msgspec.json.encode(roster), type=Roster) if wish.dry_run else roster
            verdict = membership.grant(trial, wish, keeper.clock(), busy, guaranteed)
            if not wish.dry_run:
                keeper.take_spec()
                keeper.since_ms.pop(RESERVATION, None)
                for problems in (keeper.problems, keeper.refusals):
                    problems.pop("the policy", None)
                    problems.pop(RESERVATION, None)
            return verdict

    def _access(self) -> Access:
        roster = self._keeper.roster
        token = self._keeper.pool.create_token(user="operator", role="admin")
        return Access(
            token.secret or "", "" if roster.site_certificate else tls.public_part(roster.authority)
        )

    def _wind_down(self) -> bool:
        """True once no call to the cloud is out, so that nothing more can appear there."""
        with self._keeper.changing() as roster:
            roster.is_winding_down = True
        return not self._keeper.is_busy()


def open_desk(desk: Desk, path: Path) -> socketserver.BaseServer:
    class Visit(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            try:
                if (uid := peer_uid(self.request)) and pwd.getpwuid(uid).pw_name != places.SERVICE_USER:
                    raise Forbidden("only root may do that")
                asked = json.loads(self.rfile.readline(_LONGEST_QUESTION_BYTES))
                answer = desk.answer(asked["verb"], asked["arguments"], uid == 0)
                self.wfile.write(msgspec.json.encode({"answer": answer}) + b"\n")
            except PoolError as error:
                self.wfile.write(refusal(error))
            except Exception as error:
                _log.exception("a request failed")
                self.wfile.write(
                    refusal(PoolError(f"gpupool-cluster failed: {type(error).__name__}: {error}"))
                )

    path.unlink(missing_ok=True)
    server = socketserver.ThreadingUnixStreamServer(str(path), Visit)
    server.daemon_threads = True
    # The service user may not exist yet, so the kernel is asked who calls.
    os.chmod(path, 0o666)
    return server
