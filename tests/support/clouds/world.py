"""What every stand-in cloud has behind its own protocol: a reservation, machines, and faults to play.

A stand-in translates its SDK's requests into calls here, and enforces its own cloud's rules on the way. Its
module has `standing_in(world)`, a context manager that serves on loopback and gives an object with:

    reservation_id      of `world.booking`, as a spec would name it
    driver(cluster)     the product's driver, on the real SDK, pointed at the stand-in
    unauthorized()      one whose credentials the stand-in refuses
    lacks               what this cloud has no means for: "reports", "maintenance", "topology", "listing"
"""

import itertools
import threading
from dataclasses import dataclass, field

PAGE = 2
"""No list gives more at a time, whatever is asked."""
START_MS, END_MS = 1_767_225_600_000, 4_102_444_800_000


class Full(Exception):
    pass


class Throttled(Exception):
    pass


@dataclass
class Booking:
    gpu_type: str = "h100"
    nodes: int = 3


@dataclass
class Instance:
    number: int
    """The stand-in makes an id of its cloud's form from it."""
    tags: dict
    user_data: str
    """As the guest gets it."""
    billing: str
    """`reserved`, `on-demand` or `controller`, by what the request would really be billed as."""
    host: str
    address: str
    is_in_fabric: bool = False
    state: str = "running"
    """Or `stopped`, `repairing`, `gone`."""
    boots: int = 1
    maintenance_ms: int | None = None
    own: dict = field(default_factory=dict)
    """Whatever else the stand-in keeps."""


class World:
    def __init__(self, booking=None):
        self.lock = threading.RLock()
        self.booking = booking or Booking()
        self.other_bookings = [Booking("h200", 1), Booking("h100", 2), Booking("h200", 4)]
        """Listed before it, so that it is never on the first page."""
        self.instances = {}
        self.parts = {}
        """All else that has been made and not removed, by name: disks, addresses, interfaces, fabrics."""
        self.reported_hosts = []
        self.changes = 0
        """Requests that changed anything."""
        self.throttled_requests = 0
        """So many of the next are refused for their rate."""
        self.lost_replies = 0
        """So many of the next launches take effect, or are repeated, and get no good answer."""
        self.failing_operations = 0
        """So many of the next launches are accepted, and then fail."""
        self.is_short_of_hosts = False
        """Nothing can be launched or started, although the reservation has room."""
        self._numbers = itertools.count(1)

    def admit(self):
        """For every request."""
        if self.takes("throttled_requests"):
            raise Throttled

    def takes(self, fault):
        with self.lock:
            is_due = getattr(self, fault) > 0
            setattr(self, fault, getattr(self, fault) - is_due)
            return is_due

    @property
    def live(self):
        return [one for one in self.instances.values() if one.state != "gone"]

    @property
    def free_nodes(self):
        return self.booking.nodes - sum(one.billing == "reserved" for one in self.live)

    def create(self, tags, user_data, billing, is_in_fabric=False, **own):
        with self.lock:
            if self.is_short_of_hosts or (billing == "reserved" and self.free_nodes <= 0):
                raise Full
            number = next(self._numbers)
            host, address = f"host-{number}", f"10.0.0.{number + 1}"
            made = Instance(number, dict(tags), user_data, billing, host, address, is_in_fabric, own=own)
            self.instances[number] = made
            self.changes += 1
            return made

    def reboot(self, instance):
        instance.boots += 1
        self.changes += 1

    def stop(self, instance):
        instance.state = "stopped"
        self.changes += 1

    def start(self, instance):
        """On another host only if its own was reported, or is due for maintenance."""
        if self.is_short_of_hosts:
            raise Full
        if instance.host in self.reported_hosts or instance.maintenance_ms is not None:
            instance.host, instance.maintenance_ms = f"host-{next(self._numbers)}", None
        instance.state = "running"
        self.reboot(instance)

    def report(self, instance):
        self.reported_hosts.append(instance.host)
        self.changes += 1

    def delete(self, instance):
        instance.state = "gone"
        self.changes += 1


def page(items, token):
    """The items from a token on, and the next token or None."""
    start = int(token or 0)
    return items[start : start + PAGE], str(start + PAGE) if start + PAGE < len(items) else None
