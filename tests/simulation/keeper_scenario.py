"""A story of a built cluster's keeper: wishes, upgrades, failing machines and mishaps, and then a calm."""

import contextlib
import random
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from gpupool.cluster.keeper import keeper, remedies
from gpupool.cluster.messages import Release
from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.providers.protocol import Request
from tests.simulation.cloud import SimulatedCloud
from tests.simulation.world import Crash
from tests.support.clouds.world import Booking, World
from tests.support.keeping import Rig

_SETTINGS = {"region": "eu-west-1", "subnet": "subnet-01", "image": "ami-01", "instance_profile": "head"}
_RENT = {"max_nodes": 1, "price_per_node_hour": "50", "monthly_budget": "5000"}
_POOL_CALLS = ("nodes", "drain_node", "replace_node", "resume_node", "create_token", "revoke_token")


class KeeperScenario:
    def __init__(self, seed):
        self.random = dice = random.Random(seed)
        self.seen = Counter()
        self._rate = 0
        self._has_clock_jumps = dice.random() < 0.35
        self._skew_ms = self._serial = 0
        self._errands = []
        self._faulty = set()
        self.world = World(Booking(nodes=dice.randint(2, 4)))
        self.cloud = SimulatedCloud(self.world, self._true_ms, self._step, self._comes_up)
        self.cloud.on_removal = self._check_removal

    def play(self):
        dice = self.random
        acts = {
            self._let_time_pass: 10,
            self._wish: 2,
            self._change_demand: 2,
            self._break: 3,
            self._upgrade: 0.7,
        }
        acts |= {self._crash: 0.3, self._jump_the_clock: self._has_clock_jumps}
        with tempfile.TemporaryDirectory() as folder, mock.patch.object(keeper, "write_private", self._save):
            self._build(Path(folder))
            self._rate = dice.choice((0.01, 0.03, 0.06))
            for act in dice.choices(list(acts), list(acts.values()), k=dice.choice((15, 30, 50))):
                self._attempt(act)
                self.seen["act"] += 1
            self._rate = 0
            self._calm_down()
            self._check_at_rest()
        self.seen["machine launched"] = len(self.world.instances)
        return +self.seen

    def _build(self, folder):
        rig = self.rig = Rig.in_a_cloud(folder, self.cloud, self.world, _SETTINGS)
        for name in _POOL_CALLS:
            setattr(rig.pool, name, self._over_a_bad_line(getattr(rig.pool, name)))
        self._restart()

    def _over_a_bad_line(self, call):
        def interrupted(*arguments, **options):
            self._step("before pool")
            answer = call(*arguments, **options)
            self._step("after pool")
            return answer

        return interrupted

    def _restart(self):
        self._errands = []
        self.rig.restart()
        self.rig.keeper._spawn = self._spawn

    def _spawn(self, errand):
        """Each has a thread, so it may run rounds later."""
        if self._comes_up("errand late"):
            self._errands.append(errand)
        else:
            errand()

    def _save(self, path, data):
        self._step("before save", may_fail=False)
        path.write_bytes(data)
        self._step("after save", may_fail=False)

    def _true_ms(self):
        return self.rig.now_ms - self._skew_ms

    def _comes_up(self, mishap):
        comes_up = self.random.random() < 4 * self._rate
        self.seen[mishap] += comes_up
        return comes_up

    def _step(self, name, may_fail=True):
        roll = self.random.random()
        if roll < self._rate / 2:
            self.seen[f"crash {name}"] += 1
            raise Crash
        if roll < self._rate * 2 and may_fail:
            self.seen["reply lost" if name.startswith("after") else "call failed"] += 1
            raise Unavailable(f"no answer {name}")

    def _attempt(self, act):
        try:
            with contextlib.suppress(InvalidInput, Conflict, Unavailable):
                act()
        except Crash:
            self.seen["crash"] += 1
            self.rig.now_ms += self.random.choice((0, 2_000, 10 * MINUTE_MS))
            self._restart()

    def _crash(self):
        raise Crash

    def _jump_the_clock(self):
        jump_ms = self.random.choice((-1, 1)) * self.random.choice((40_000, 20 * MINUTE_MS, 3 * HOUR_MS))
        self.seen["clock forward" if jump_ms > 0 else "clock back"] += 1
        self._skew_ms += jump_ms
        self.rig.now_ms += jump_ms

    def _let_time_pass(self):
        for _ in range(self.random.choice((1, 3))):
            self._take_round(self.random.choice((15 * SECOND_MS, 15 * SECOND_MS, 3 * MINUTE_MS)))

    def _take_round(self, after_ms):
        rig = self.rig
        errands, self._errands = self._errands, []
        for errand in errands:
            errand()
        while self.cloud.late_launches:
            with contextlib.suppress(Conflict):
                self.cloud.make(self.cloud.late_launches.pop())
        self._silence_the_gone()
        rig.advance(after_ms, after_ms)
        for name, (how, when, _) in list(rig.pool.cleared.items()):
            if how == "replace" and not (name in rig.pool.busy and when == "when-idle"):
                self._ask_for("replace", name, rule="")
                del rig.pool.cleared[name]
        self._check_now()

    def _silence_the_gone(self):
        for one in self.world.instances.values():
            name = one.tags["gpupool-node"]
            if one.state == "gone" and one.user_data and self._secret_of(one) == self.rig.secrets.get(name):
                self.rig.secrets.pop(name, None)

    def _secret_of(self, instance):
        return next((one for one in self.rig.secrets.values() if one.split()[0] in instance.user_data), None)

    def _wish(self):
        dice = self.random
        autoscale = {"max_nodes": 5, "grow_after": "15s", "shrink_after": "3m"}
        spec = {"nodes": dice.randint(1, self.world.booking.nodes)}
        spec["autoscale"] = dice.choice((None, autoscale, autoscale | {"on_demand": _RENT}))
        try:
            self.rig.wish(spec, may_remove=True)
            self.seen["wish"] += 1
        finally:
            self.rig.spec = dict(self.rig.keeper.roster.spec)

    def _change_demand(self):
        dice, pool = self.random, self.rig.pool
        in_service = [one.name for one in self.rig.keeper.members() if one.is_proven]
        pool.busy = {
            name
            for name in in_service
            if dice.random() < 0.6 and (name in pool.busy or name not in pool.cleared)
        }
        # The keeper may not know yet that a machine is gone, but no work can start there.
        machines = {f"i-{one.number}" for one in self.world.live}
        pool.busy &= {one.name for one in self.rig.keeper.members() if one.machine_id in machines}
        pool.waiting = dice.choice(([], [8], [16, 8]))

    def _break(self):
        dice, roll = self.random, self.random.random()
        if not self.world.live or roll < 0.15:
            self.world.is_short_of_hosts = not self.world.is_short_of_hosts
            return
        instance = dice.choice(self.world.live)
        name = instance.tags["gpupool-node"]
        if roll < 0.35:
            self.seen["machine vanished"] += 1
            self.rig.pool.busy.discard(name)
            self.world.delete(instance)
        elif roll < 0.5:
            self.seen["maintenance"] += 1
            instance.maintenance_ms = self.rig.now_ms + dice.choice((30 * MINUTE_MS, 5 * HOUR_MS))
        else:
            self._ask_for(dice.choice(("reboot", "replace")), name, "xid-79")

    def _ask_for(self, remedy, name, rule):
        """The pool has emptied the node, and may ask twice."""
        self._serial += 1
        self.rig.pool.busy.discard(name)
        self._faulty.add(name)
        for _ in range(self.random.choice((1, 2))):
            with contextlib.suppress(Conflict):
                remedies.apply(
                    self.rig.keeper, Request(remedy, name, f"repair-{self._serial}", "why", rule=rule)
                )
        self.seen[remedy] += 1

    def _upgrade(self):
        self._serial += 1
        release = Release(f"2.{self._serial}", f"code-{self._serial}", "libraries-b")
        self.rig.upgrades.begin(self.random.choice((release, release, None)), dry_run=False)
        self.seen["upgrade"] += 1

    def _check_removal(self, instance):
        name, pool = instance.tags["gpupool-node"], self.rig.pool
        member = self.rig.keeper.roster.members.get(name)
        is_its_machine = member is not None and member.machine_id == f"i-{instance.number}"
        if is_its_machine and name in pool.busy and name not in self._faulty:
            assert member.leaving not in (None, "when-idle"), f"{name} was deleted under its work"

    def _check_now(self):
        """The keeper catches every error, and only notes it."""
        rig = self.rig
        assert not (bugs := [why for why in rig.keeper.problems.values() if "Error" in why]), bugs
        rented = [one for one in rig.keeper.members() if one.origin == "on-demand"]
        assert len(rented) <= _RENT["max_nodes"], "more nodes are rented than may be"

    def _calm_down(self):
        rig = self.rig
        self.world.is_short_of_hosts, rig.pool.busy, rig.pool.waiting = False, set(), []
        rig.wish(may_remove=True)
        quiet_rounds = 0
        for number in range(200):
            changes = self.world.changes
            self._take_round(15 * SECOND_MS if number % 4 else max(6 * MINUTE_MS, -self._skew_ms // 4))
            is_quiet = self.world.changes == changes and self._lacks() is None
            quiet_rounds = quiet_rounds + 1 if is_quiet else 0
            if quiet_rounds == 5:
                return

    def _lacks(self):
        """What keeps it from being at rest."""
        rig, roster = self.rig, self.rig.keeper.roster
        workers = [one for one in roster.members.values() if one.has_gpus]
        held = {one.id for member in roster.members.values() for one in (member.agent, member.gateway) if one}
        if len(workers) != rig.spec["nodes"] or any(one.leaving or not one.is_proven for one in workers):
            standings = [(one.name, one.stage, one.leaving, one.note) for one in workers]
            return f"the cluster is not as wished: {standings}"
        if sorted(f"i-{one.number}" for one in self.world.live) != sorted(one.machine_id for one in workers):
            return "a machine is paid for that is no member's, or a member has none"
        if any(one.maintenance_ms for one in self.world.live):
            return "maintenance is still due"
        if any(one.release != roster.release for one in workers) or (
            roster.upgrade and roster.upgrade.stage != "done"
        ):
            return f"the upgrade is stuck: {roster.upgrade}"
        if rig.pool.live_tokens.keys() != held:
            return "a credential is valid that no machine has"
        return None

    def _check_at_rest(self):
        assert self._lacks() is None, self._lacks()
        status = self.rig.desk.status()
        assert status.is_settled, status
        assert set(self.rig.states().values()) == {"ready"}, status
