"""The archives that people have uploaded, and how long each must be kept."""

import hashlib
import io
import os
import tarfile
from functools import cache

from gpupool.control.remote.shelf import KEPT_S
from gpupool.domain.errors import NotFound
from gpupool.domain.units import HOUR_MS, SECOND_MS

KEPT_MS = KEPT_S * SECOND_MS
UPLOAD_IDS = tuple(hashlib.sha256(b"%d" % number).hexdigest() for number in range(6))


def content_of(upload_id):
    return f"print({upload_id!r})".encode()


@cache
def _archive_of(upload_id):
    packed, entry = io.BytesIO(), tarfile.TarInfo("train.py")
    entry.size = len(content_of(upload_id))
    with tarfile.open(mode="w:gz", fileobj=packed) as archive:
        archive.addfile(entry, io.BytesIO(content_of(upload_id)))
    return packed.getvalue()


def _named_by(workload):
    older = filter(None, (workload.rollout.good, workload.rollout.earlier))
    return {spec.upload_id for spec in (workload.spec, *(one.spec for one in older))}


class Uploads:
    def __init__(self, world, seen, folder):
        self._world, self._seen, self._folder = world, seen, folder
        self.kept = {}
        """By id: when it was last asked for."""

    def send(self, shelf, upload_id, at_ms):
        """As a client does: only if the pool does not have it."""
        try:
            shelf.size_bytes(upload_id)
        except NotFound:
            shelf.put(upload_id, io.BytesIO(_archive_of(upload_id)))
        self.kept[upload_id] = at_ms

    def check(self):
        """Of those that have gone since the last check."""
        there = {name.partition(".")[0] for name in os.listdir(self._folder)}
        gone = sorted(self.kept.keys() - there)
        assert not gone or self._needed().isdisjoint(gone), "an upload was removed, and work still needs it"
        for upload_id in gone:
            age_ms = self._world.clock() - self.kept.pop(upload_id)
            assert age_ms >= KEPT_MS, "an upload was removed within its week"
            self._seen["upload removed"] += 1

    def check_all_go(self, tend):
        """Once no work is live."""
        self._world.pass_unwatched(KEPT_MS + self._world.doubt_ms() + 24 * HOUR_MS)
        tend()
        self.check()
        assert self.kept.keys() <= self._needed(), "an upload that nothing needs is kept for ever"
        self._seen["upload kept for a restart"] += len(self.kept)

    def _needed(self):
        ended = self._world.store.ended_workloads(10**6, None)
        unfinished = (one for one in ended if one.final_state != "succeeded")
        return set().union(*map(_named_by, (*self._world.pool.workloads.values(), *unfinished)))
