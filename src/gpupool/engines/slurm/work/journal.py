"""What the engine has asked of Slurm, on disk before it asks, so that nothing is submitted twice."""

from pathlib import Path

import msgspec

from gpupool.domain.errors import Unavailable
from gpupool.domain.node import Placement
from gpupool.home import write_private


class Fate(msgspec.Struct, frozen=True):
    """How Slurm says that a job ended."""

    state: str
    """In Slurm's short form, such as CD or NF."""
    wait_status: int
    end_ms: int


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    run_id: str
    unix_user: str
    created_ms: int
    ranks: int
    is_holder: bool = False
    is_service: bool = False
    is_sealed: bool = False
    """It has secrets, which an agent must open on each of its nodes."""
    tested: tuple[str, ...] = ()
    """The nodes of an acceptance test."""
    refusal: str | None = None

    job_id: str | None = None
    job_name: str = ""
    has_used_id: bool = False
    """slurmctld forgot an earlier job with that id, and a node may not have."""
    submit_time: str | None = None
    """With the user, it tells the job from a later one with the same id."""
    nice: int = 0
    is_released: bool = False
    """Jobs are submitted held, so one whose submission got no answer never runs unnoticed."""
    is_release_saved: bool = False
    """slurmctld cannot forget it any more, so a hold is its user's. Noted at the first such hold."""
    unsuitable: tuple[str, ...] = ()
    """The nodes that a sealed job excludes for good."""
    keyless: tuple[str, ...] = ()
    """Those that it excludes until their agents are back."""
    is_moving_to_block: bool = False
    placements: tuple[Placement, ...] | None = None
    start_ms: int | None = None
    is_given_up: bool = False
    """The pool set one of its nodes down under it."""
    waits_again: bool = False
    """slurmctld forgot its start."""
    fate: Fate | None = None

    holder_id: str | None = None
    """Of a step, whose `job_id` stays None."""
    is_delivered: bool = False

    stopped_ms: int | None = None
    deadline_ms: int | None = None
    forgotten_ms: int | None = None

    @property
    def marker(self) -> str:
        return f"gpupool:{self.run_id}"

    @property
    def is_endless(self) -> bool:
        return self.is_holder or self.is_service


class Journal:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self.entries: dict[str, Entry] = {}
        for path in folder.glob("[!.]*.json"):
            try:
                entry = msgspec.json.decode(path.read_bytes(), type=Entry)
            except msgspec.DecodeError as error:
                raise Unavailable(f"{path} is damaged ({error}). Cancel its job, and delete it") from None
            self.entries[entry.run_id] = entry

    def save(self, entry: Entry, **changes: object) -> Entry:
        entry = msgspec.structs.replace(entry, **changes)
        if self.entries.get(entry.run_id) != entry:
            try:
                write_private(self._folder / f"{entry.run_id}.json", msgspec.json.encode(entry))
            except OSError as error:
                raise Unavailable(f"cannot write in {self._folder}: {error.strerror}") from None
            self.entries[entry.run_id] = entry
        return entry

    def delete(self, run_id: str) -> None:
        (self._folder / f"{run_id}.json").unlink(missing_ok=True)
        self.entries.pop(run_id, None)
