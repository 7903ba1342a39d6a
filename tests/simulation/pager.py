"""The alert channels' far ends. Every alert comes, in order, and again only after a mishap."""

import json

from gpupool.control.access import secrets
from gpupool.control.alerts.courier import LONGEST_BACKOFF_S, Courier
from gpupool.control.alerts.cursors import ALERT_KINDS
from gpupool.control.alerts.reminders import SHORT_FOR_MS
from gpupool.control.alerts.service import Alerts
from gpupool.domain.secret import CONTROL_PLANE
from tests.simulation.world import ADMIN

CHANNELS = {"pager": {"secret": "PAGER"}, "chat": {"secret": "CHAT"}}
"""Every policy of a story has the first."""


class _Courier(Courier):
    """With no thread. It tries only when it has been woken, or when it has asked to."""

    due_s = None

    def start(self):
        self.due_s = 0

    def wake(self):
        self.due_s = 0


class Pager:
    def __init__(self, world, seen):
        self._world, self._seen = world, seen
        self._heard = {name: [] for name in CHANNELS}
        self._may_repeat = set()
        self._has_posted = False
        self._waited_s = 0
        with world.pool.changing():
            for name, channel in CHANNELS.items():
                url = f"http://127.0.0.1/{name}"  # Only `_receive` is given it.
                secrets.set_secret(world.pool, ADMIN.user, CONTROL_PLANE, channel["secret"], url)
        self.restart()

    def acts(self):
        return {self._look: 1, self._look_twice: 0.5}

    def chores(self):
        return [self._look, self.deliver]

    def restart(self):
        self._couriers = {}
        self._alerts = Alerts(self._world.pool, self._hire)

    def deliver(self):
        for name, courier in self._couriers.items():
            if courier.due_s is not None and courier.due_s <= self._clock_s():
                courier.due_s, self._has_posted = None, False
                wait_s = courier.deliver()
                if wait_s is not None and courier.due_s is None:
                    courier.due_s = self._clock_s() + wait_s
                if courier.problem is None and self._has_posted:
                    self._may_repeat.discard(name)

    def finish(self):
        self._look()
        for _ in range(100):
            self._waited_s += LONGEST_BACKOFF_S
            self.deliver()
            if all(one.due_s is None for one in self._couriers.values()):
                break
        events = self._world.store.events(0, 1_000_000, kinds={*ALERT_KINDS, "policy"})
        since = next(one.id for one in events if one.kind == "policy" and "alerts" in one.message)
        due = [one.id for one in events if one.id > since and one.kind != "policy"]
        assert self._heard["pager"] == due, "alerts were lost"

    def _look(self):
        self._alerts.look()

    def _look_twice(self):
        self._look()
        self._world.advance(SHORT_FOR_MS)
        self._look()

    def _hire(self, pool, name):
        self._couriers[name] = _Courier(pool, name, self._receive, self._clock_s)
        return self._couriers[name]

    def _clock_s(self):
        return self._world.now_ms / 1000 + self._waited_s

    def _receive(self, url, body):
        name = url.rpartition("/")[2]
        heard = self._heard[name]
        self._world.interrupt("before alert")
        for alert in json.loads(body)["alerts"]:
            if alert["id"] in heard:
                assert name in self._may_repeat, "an alert came twice, with no mishap"
                self._seen["alert repeated"] += 1
            else:
                assert alert["id"] > max(heard, default=0), "alerts came out of order"
                heard.append(alert["id"])
                self._seen["alert delivered"] += 1
        self._may_repeat.add(name)
        self._has_posted = True
        self._world.interrupt("after alert")
