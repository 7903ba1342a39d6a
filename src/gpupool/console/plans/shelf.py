"""Plans on disk: a folder for each, with what was asked, its files, and what came of it."""

import os
import secrets
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from gpupool.domain.errors import Conflict, NotFound, Unavailable
from gpupool.domain.role import Caller, Role
from gpupool.home import write_private
from gpupool.readers.limits import MIB

MAX_UPLOAD_BYTES = 256 * MIB
MOST_KEPT = 20
"""For each user, as is the next."""
MOST_UNFINISHED = 3
MOST_BYTES = 4096 * MIB
"""Of all plans' files, with those on their way. Past that, finished plans go, the heaviest user's first."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    id: str
    user: str
    asked_ms: int
    options: dict[str, str]
    files: tuple[str, ...] = ()
    """With none, it is of the pool's own record."""
    policy: str = ""
    """The name of a pool's file that came with it."""
    size: int = 0
    upload: str = ""
    """The plan that the files came with. Those that were run again from it share them."""
    state: Literal["waiting", "running", "succeeded", "failed", "stopped"] = "waiting"
    problem: str = ""
    answer: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")


class Shelf:
    def __init__(self, root: Path, clock: Callable[[], int]) -> None:
        self._root, self._clock = root, clock
        self._lock = threading.RLock()
        self._plans: dict[str, Plan] = {}
        self._drafts: dict[str, Plan] = {}
        for folder in root.iterdir() if root.is_dir() else ():
            if not (folder / "plan.json").exists():
                shutil.rmtree(folder, ignore_errors=True)  # an upload that was cut short
            with suppress(OSError, msgspec.DecodeError):
                self._plans[folder.name] = msgspec.json.decode((folder / "plan.json").read_bytes(), type=Plan)

    def folder(self, plan_id: str) -> Path:
        return self._root / plan_id

    def inputs(self, plan_id: str) -> Path:
        return self._root / plan_id / "files"

    def report(self, plan_id: str) -> Path:
        return self._root / plan_id / "report.html"

    def plans(self, caller: Caller | None = None) -> list[Plan]:
        """Newest first. Uploads are their owner's, and only admins see everyone's."""
        with self._lock:
            found = [one for one in self._plans.values() if not caller or _may_see(caller, one)]
        return sorted(found, key=lambda one: -one.asked_ms)

    def find(self, caller: Caller, plan_id: str) -> Plan:
        if (plan := self._plans.get(plan_id)) is None or not _may_see(caller, plan):
            raise NotFound("you have no plan with that id. Old ones make way for new ones")
        return plan

    @contextmanager
    def drafting(self, user: str, most_bytes: int = 0) -> Iterator[str]:
        """The id of a new folder with room for so much, which goes again unless `add` follows."""
        plan_id = f"p-{secrets.token_hex(6)}"
        draft = Plan(id=plan_id, user=user, asked_ms=0, options={}, size=most_bytes, upload=plan_id)
        with self._lock:
            self._make_room_for(draft)
            self._drafts[plan_id] = draft
        try:
            self.inputs(plan_id).mkdir(0o700, parents=True)
            yield plan_id
        except OSError as error:
            raise Unavailable(f"the control plane cannot keep the files: {error.strerror}") from None
        finally:
            with self._lock:
                self._drafts.pop(plan_id, None)
            if plan_id not in self._plans:
                shutil.rmtree(self.folder(plan_id), ignore_errors=True)

    def share_files(self, earlier: Plan, plan_id: str) -> None:
        for name in filter(None, (*earlier.files, earlier.policy)):
            os.link(self.inputs(earlier.id) / name, self.inputs(plan_id) / name)
        with self._lock:
            self._drafts[plan_id] = replace(self._drafts[plan_id], upload=earlier.upload)

    def add(self, plan_id: str, options: dict[str, str], files: tuple[str, ...], policy: str) -> Plan:
        size = sum(file.stat().st_size for file in self.inputs(plan_id).iterdir())
        with self._lock:
            asked_ms = max([self._clock(), *(one.asked_ms + 1 for one in self._plans.values())])
            draft = self._drafts[plan_id]
            plan = replace(draft, asked_ms=asked_ms, options=options, files=files, policy=policy, size=size)
            self._write(plan)
            self._plans[plan_id] = plan
            del self._drafts[plan_id]
            for old in [one for one in self.plans() if one.user == plan.user][MOST_KEPT:]:
                if old.is_over:
                    self.remove(old.id)
        return plan

    def amend(self, plan_id: str, **changes: Any) -> bool:
        """False for one that is over, or has gone."""
        with self._lock:
            if (plan := self._plans.get(plan_id)) is None or plan.is_over:
                return False
            self._plans[plan_id] = replace(plan, **changes)
            # On a full disk it is only run again after a restart.
            with suppress(OSError):
                self._write(self._plans[plan_id])
            return True

    def remove(self, plan_id: str) -> None:
        with self._lock:
            self._plans.pop(plan_id, None)
        shutil.rmtree(self.folder(plan_id), ignore_errors=True)

    def _write(self, plan: Plan) -> None:
        write_private(self.folder(plan.id) / "plan.json", msgspec.json.encode(plan))

    def _make_room_for(self, draft: Plan) -> None:
        staying = [*self._drafts.values(), *(one for one in self._plans.values() if not one.is_over)]
        if sum(one.user == draft.user for one in staying) >= MOST_UNFINISHED:
            raise Conflict(f"you have {MOST_UNFINISHED} plans under way. Wait for one, or stop it")
        if _bytes_by_user([*staying, draft]).total() > MOST_BYTES:
            raise Conflict("the plans under way take all the room for files. Wait for one to end")
        while (used := _bytes_by_user([*self.plans(), *self._drafts.values(), draft])).total() > MOST_BYTES:
            finished = [one for one in self.plans() if one.is_over and one.size]
            self.remove(min(finished, key=lambda one: (-used[one.user], one.asked_ms)).id)


def _bytes_by_user(plans: list[Plan]) -> Counter[str]:
    used = Counter[str]()
    for one in {one.upload: one for one in sorted(plans, key=lambda one: one.size)}.values():
        used[one.user] += one.size
    return used


def _may_see(caller: Caller, plan: Plan) -> bool:
    return caller.role is Role.ADMIN or caller.user == plan.user
