"""A cloud behind the `Cloud` protocol, with no SDK. Its calls fail, lose their answers, and land late."""

from gpupool.domain.errors import Unavailable
from gpupool.providers.cloud import Machine, Maintenance, NoCapacity, Reservation, owner_of, tags
from tests.support.clouds.world import END_MS, START_MS, Full

CLUSTER = "lab"
_LISTED_AFTER_MS = 30_000


class SimulatedCloud:
    """It is also the stand-in that a `Rig` asks for."""

    reservation_id = "cr-0123456789abcdef0"

    def __init__(self, world, clock, step, comes_up):
        """`step` may raise, before and after each call. `comes_up` says whether a named mishap does."""
        self._world, self._clock, self._step, self._comes_up = world, clock, step, comes_up
        self.on_removal = lambda instance: None
        self.late_launches = []

    def driver(self, cluster):
        return self

    def reservation(self, id):
        self._step("before reservation")
        booking = self._world.booking
        return Reservation(
            id, "zone", "shape", "h100", 8, booking.nodes, self._world.free_nodes, START_MS, END_MS
        )

    def prepare(self, reservation):
        pass

    def fabric_commands(self, reservation, ordinal):
        return []

    def launch(self, launch):
        self._step("before launch")
        if self._comes_up("launch late"):
            self.late_launches.append(launch)
            raise Unavailable("no answer yet")
        machine = self.make(launch)
        self._step("after launch")
        return machine

    def make(self, launch):
        world = self._world
        made = next((one for one in world.instances.values() if one.own["key"] == launch.key), None)
        try:
            own = {"key": launch.key, "listed_ms": self._clock() + _LISTED_AFTER_MS}
            return _machine(made or world.create(tags(CLUSTER, launch), launch.user_data, launch.kind, **own))
        except Full:
            raise NoCapacity("the cloud has no room") from None

    def machines(self):
        self._step("before listing")
        return [_machine(one) for one in self._world.live if one.own["listed_ms"] <= self._clock()]

    def machine(self, id):
        self._step("before look")
        return next((_machine(one) for one in self._world.live if _machine(one).id == id), None)

    def maintenance(self, ids):
        due = (one for one in self._world.live if one.maintenance_ms and _machine(one).id in ids)
        return [Maintenance(_machine(one).id, "firmware", one.maintenance_ms) for one in due]

    def reboot(self, id):
        self._change("reboot", id, self._world.reboot)

    def withdraw(self, id, complaint):
        self._change("withdraw", id, self._remove)
        return "deleted it"

    def maintain(self, id):
        self._change("maintain", id, self._remove)
        return "deleted it"

    def delete(self, id):
        self._change("delete", id, self._remove)

    def _remove(self, instance):
        self.on_removal(instance)
        self._world.delete(instance)

    def _change(self, what, id, change):
        self._step(f"before {what}")
        for instance in [one for one in self._world.live if _machine(one).id == id]:
            change(instance)
        self._step(f"after {what}")


def _machine(instance):
    state = "deleting" if instance.state == "gone" else instance.state
    node, key = owner_of(CLUSTER, instance.tags)
    return Machine(f"i-{instance.number}", state, node, key, instance.address, host=instance.host)
