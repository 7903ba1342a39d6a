"""The real keeper on a simulated clock, with machines that do at once what it says, and a pool that obeys."""

import itertools
import json
from types import SimpleNamespace

import msgspec

from gpupool.cluster.keeper import joining, rounds
from gpupool.cluster.keeper.desk import Desk
from gpupool.cluster.keeper.founding import first_roster
from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.keeper.manifests import Manifests
from gpupool.cluster.keeper.upgrading import Upgrades
from gpupool.cluster.messages import Hardware, Release, Report
from gpupool.cluster.wishes import Founding, Seat, Wish
from gpupool.domain.errors import NotFound, Unauthenticated
from gpupool.domain.units import SECOND_MS

FIRST = Release("1.0", "code-first", "libraries-a")
BEGAN_MS = 1_800_000_000_000
_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"


class ObedientPool:
    """Its nodes are Slurm's. One is ready once it has an agent, and is out once it is cleared and empty."""

    def __init__(self, rig):
        self._rig = rig
        self.busy, self.waiting, self.guaranteed = set(), [], 0
        self.cleared, self.live_tokens, self.policies = {}, {}, []
        self._ids = itertools.count()

    def nodes(self):
        return [self.node(one.name) for one in self._rig.keeper.roster.layout.nodes]

    def node(self, name):
        if name not in [one.name for one in self._rig.keeper.roster.layout.nodes]:
            raise NotFound(name)
        how, when, _ = self.cleared.get(name, (None, None, None))
        is_busy = name in self.busy and when in (None, "when-idle")
        state = "ready" if name in self.live_tokens.values() else "testing"
        state = state if how is None else "draining" if is_busy else "down"
        repair = how and SimpleNamespace(remedy=how, step="drain" if is_busy else "maintenance")
        devices = [SimpleNamespace(workload_id=is_busy and "job", guarantee=None)] * 8
        return SimpleNamespace(name=name, state=state, reason="", repair=repair, devices=devices)

    def drain_node(self, name, reason, when):
        self.cleared[name] = "none", when, reason

    def replace_node(self, name, reason, when):
        self.cleared[name] = "replace", when, reason

    def resume_node(self, name):
        del self.cleared[name]

    def test_node(self, name):
        self._rig.tested.append(name)

    def create_token(self, node=None, gateway=None):
        self.live_tokens[id := f"t-{next(self._ids)}"] = node or f"gateway {gateway}"
        self.cleared.pop(node, None)
        return SimpleNamespace(id=id, secret=f"secret of {id}")

    def revoke_token(self, id):
        self.live_tokens.pop(id, None)

    def tokens(self):
        owners = ((id, *owner.rpartition(" ")[::2]) for id, owner in self.live_tokens.items())
        return [
            SimpleNamespace(id=id, role=role or "node", user=user, revoked_at=None)
            for id, role, user in owners
        ]

    def workloads(self):
        return [
            SimpleNamespace(id=f"j{n}", kind="job", gpus=gpus, reason_code="capacity")
            for n, gpus in enumerate(self.waiting)
        ]

    def status(self):
        return SimpleNamespace(guarantees=[SimpleNamespace(gpus=self.guaranteed)])

    def apply(self, policy):
        self.policies.append(policy)


class Rig:
    def __init__(self, folder, spec, seats, cloud=None, world=None):
        self.spec, self.seats = {"name": "lab", "storage": {}, **spec}, seats
        self.cloud, self.world = cloud, world
        self.now_ms, self.pool = BEGAN_MS, ObedientPool(self)
        self.secrets, self.manifests_taken, self.tested, self.restored = {}, {}, [], []
        self.silent, self.errors = set(), lambda name, manifest: ""
        self.gpus, self.boots_machines, self.has_moved_on = 8, True, False
        self.accounts, self.known_accounts, self.commands = [1], [1], []
        self.path = folder / "roster.json"
        founding = Founding(Wish(spec=self.spec, seats=tuple(seats)), FIRST, _KEY)
        self.path.write_bytes(msgspec.json.encode(first_roster(founding, self.now_ms)))
        self.restart()
        for seat in seats:
            self.join(seat.name, joining.invite(self.keeper, seat.name)["token"])

    @classmethod
    def on_premises(cls, folder, workers=3, backup=False, **spec):
        names = ["head", *["backup"] * backup, *(f"w{n}" for n in range(1, workers + 1))]
        seats = [seat_of(name, n) for n, name in enumerate(names)]
        onprem = {name: name for name in names if name in ("head", "backup")}
        return cls(
            folder, {"provider": "onprem", "onprem": onprem, "nodes": names[1 + backup :], **spec}, seats
        )

    @classmethod
    def in_a_cloud(cls, folder, stand_in, world, settings, **spec):
        """The driver is the stand-in's own, so any cloud's `settings` will do."""
        spec = {
            "provider": "aws",
            "aws": settings,
            "reservation": stand_in.reservation_id,
            "nodes": 2,
            **spec,
        }
        head = msgspec.structs.replace(seat_of("head", 200), name="lab-head", origin="controller")
        return cls(folder, spec, [head], stand_in.driver("lab"), world)

    def restart(self):
        self.keeper = Keeper(
            self.path, self.pool, lambda _: self.cloud, lambda: self.now_ms, lambda work: work()
        )
        self.keeper.run, self.manifests = self._run, Manifests(self.keeper)
        backups = (
            lambda at_ms: f"backup-{at_ms}",
            lambda _: self.has_moved_on and not self.restored,
            self.restored.append,
        )
        self.upgrades = Upgrades(self.keeper, self.manifests, *backups)
        self.desk = Desk(self.keeper, self.manifests, self.upgrades)

    def _run(self, *command):
        if command[0] == "sacctmgr":
            return "".join(f"{id}|normal\n" for id in self.accounts)
        if "assoc_mgr" in command:
            return " ".join(f"ID={id} ParentID=99" for id in self.known_accounts)
        self.commands.append(" ".join(command))
        self.known_accounts = list(self.accounts)
        return ""

    def join(self, name, token):
        joining.redeem(self.keeper, token, secret := f"{token} of the machine")
        self.secrets[name] = secret

    def wish(self, spec=None, **wishes):
        verdict = self.desk.grant(Wish(spec=self.spec | (spec or {}), **wishes))
        self.spec |= {} if wishes.get("dry_run") else spec or {}
        return verdict

    def states(self):
        return {one.name: one.state for one in self.desk.status().machines if one.role == "worker"}

    def machine(self, name):
        return next(one for one in self.desk.status().machines if one.name == name)

    def advance(self, duration_ms, step_ms=15 * SECOND_MS):
        for _ in range(max(1, duration_ms // step_ms)):
            self.now_ms += step_ms
            self._boot_machines()
            self._let_machines_speak()
            rounds.take_round(self.keeper, self.upgrades)

    def settle(self):
        for _ in range(100):
            self.advance(15 * SECOND_MS)
            self._let_machines_speak()
            if self.desk.status().is_settled:
                return self
        raise AssertionError(self.desk.status())

    def _boot_machines(self):
        for one in self.world.live if self.world and self.boots_machines else ():
            if "write_files" in one.user_data and not one.own.get("has_tried"):
                one.own["has_tried"] = True
                invitation = json.loads(
                    json.loads(one.user_data.partition("\n")[2])["write_files"][1]["content"]
                )
                try:
                    self.join(one.tags["gpupool-node"], invitation["token"])
                except Unauthenticated:
                    continue
                except BaseException:
                    one.own["has_tried"] = False
                    raise

    def _let_machines_speak(self):
        for name, secret in list(self.secrets.items()):
            try:
                joining.speaker(self.keeper, secret)
            except Unauthenticated:
                del self.secrets[name]
                continue
            if name in self.silent:
                continue
            last = self.manifests_taken.get(name)
            manifest = last if last and last.id == self.manifests.id_of(name) else self.manifests.of(name)
            self.manifests_taken[name], error = manifest, self.errors(name, manifest)
            hardware = Hardware(name, 2, 48, 2, 2_000_000, "h100", tuple(range(self.gpus)), "guest-host")
            report = Report(
                applied="" if error else manifest.id,
                tried=manifest.id,
                error=error,
                hardware=None if error else hardware,
            )
            joining.hear(self.keeper, secret, msgspec.structs.replace(report, has_left=manifest.leaves))


def seat_of(name, number):
    role = name if name in ("head", "backup") else "worker"
    return Seat(
        name=name,
        role=role,
        has_gpus=role == "worker",
        listed_as=name,
        address=f"10.1.0.{number}",
        hostname=name,
    )
