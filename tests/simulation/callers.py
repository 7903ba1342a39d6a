"""A gateway's spool of tallies. Each request is counted once, whatever becomes of its batch."""

from collections import Counter

from gpupool.domain.credentials import Key
from gpupool.domain.wire.traffic import Tally, TallyBatch

_KEYS = {"k-1": "a", "k-2": "b"}


class Callers:
    def __init__(self, world, dice, seen):
        self._world, self._dice, self._seen = world, dice, seen
        self._batches, self._confirmed = [], 0
        with world.pool.changing():
            for key_id, project in _KEYS.items():
                world.pool.save_key(Key(key_id, key_id, project, None, "ana", world.now_ms))

    def acts(self):
        return {self._call_and_send: 1.5}

    def chores(self):
        return [self._world.plane.traffic.tidy]

    def call(self):
        """Inference goes on without the control plane."""
        dice, at_ms = self._dice, self._world.clock()
        tallies = tuple(
            Tally(
                key_id,
                project,
                f"api-{project}",
                at_ms,
                at_ms,
                dice.randint(1, 9),
                input_tokens=dice.randint(0, 999),
            )
            for key_id, project in _KEYS.items()
        )
        self._batches.append(TallyBatch("spool", len(self._batches), tallies))

    def finish(self):
        self._send()

    def check(self, report):
        truth, counted = Counter(), Counter()
        for tally in (tally for batch in self._batches for tally in batch.tallies):
            truth.update(
                {(tally.key_id, "requests"): tally.requests, (tally.key_id, "in"): tally.input_tokens}
            )
        for row in report.keys:
            counted.update({(row.id, "requests"): row.requests, (row.id, "in"): row.input_tokens})
        assert counted == truth, f"requests are miscounted: {counted} in place of {truth}"
        self._seen["tallies counted"] += len(self._batches)

    def _call_and_send(self):
        self.call()
        self._send()
        if self._dice.random() < 0.3:
            self._seen["tallies repeated"] += 1
            self._world.plane.traffic.take_tallies(self._dice.choice(self._batches))

    def _send(self):
        for batch in self._batches[self._confirmed :]:
            self._world.plane.traffic.take_tallies(batch)
            self._world.interrupt("after tallies")
            self._confirmed += 1
