"""Runs one plan at a time, on the processor time that nothing else wants."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from gpupool.console.plans import options
from gpupool.console.plans.shelf import Plan, Shelf
from gpupool.control.chore import Chore
from gpupool.domain.errors import PoolError

TIME_LIMIT_S = 3600
_OWN_RECORD = "this-pool.jsonl.gz"
_LOOK_EVERY_S = 3600


class PlanRunner:
    def __init__(self, shelf: Shelf, export: Callable[[], bytes]) -> None:
        """It takes up again what a restart has interrupted."""
        self.progress = 0.0, ""
        """The share that is done of the plan that is running, and its stage."""
        self._shelf, self._export = shelf, export
        self._lock = threading.Lock()
        self._running: tuple[str, subprocess.Popen[str]] | None = None
        self._chore = Chore("running plans", self._run_all, _LOOK_EVERY_S)
        self._chore.start()

    def wake(self) -> None:
        self._chore.ask()

    def stop(self, plan_id: str, why: str) -> None:
        with self._lock:
            self._shelf.amend(plan_id, state="stopped", problem=why)
            if self._running and self._running[0] == plan_id:
                _kill(self._running[1])

    def close(self) -> None:
        with self._lock:
            self._chore.is_closing = True
            if self._running:
                _kill(self._running[1])
        self._chore.close()

    def _run_all(self) -> list[str]:
        while not self._chore.is_closing and (due := [one for one in self._shelf.plans() if not one.is_over]):
            try:
                self._run(due[-1])
            except (PoolError, OSError, msgspec.DecodeError) as error:
                self._shelf.amend(due[-1].id, state="failed", problem=f"it could not be run: {error}")
        return []

    def _run(self, plan: Plan) -> None:
        shelf, self.progress = self._shelf, (0, "reading")
        record, answer = shelf.inputs(plan.id) / _OWN_RECORD, shelf.folder(plan.id) / "answer.json"
        if not shelf.amend(plan.id, state="running"):
            return
        try:
            if not plan.files:
                record.write_bytes(self._export())
            status, complaint = self._follow(plan, answer)
            if status == 0:
                self._conclude(plan, answer)
            elif not self._chore.is_closing:
                problem = complaint or "its process was ended, perhaps for lack of memory"
                shelf.amend(plan.id, state="failed", problem=problem[:800])
        finally:
            for scrap in [answer] if plan.files else [answer, record]:
                scrap.unlink(missing_ok=True)

    def _follow(self, plan: Plan, answer: Path) -> tuple[int, str]:
        """Its exit status, and its error."""
        command = [
            *(sys.executable, "-P", "-m", "gpupool", "plan", "--json", "--progress"),
            *(f"--output={self._shelf.report(plan.id)}", *options.arguments(plan.options)),
            *[f"--file={plan.policy}"] * bool(plan.policy),
            *("--", *(plan.files or [_OWN_RECORD])),
        ]
        with self._lock, answer.open("wb") as output:
            if self._chore.is_closing or not self._shelf.amend(plan.id):
                return 1, ""
            process = subprocess.Popen(
                command,
                cwd=self._shelf.inputs(plan.id),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                errors="replace",
                process_group=0,
            )
            self._running = plan.id, process
        _demote(process.pid)
        limit = threading.Timer(TIME_LIMIT_S, self.stop, (plan.id, "it reached the limit of an hour"))
        limit.daemon = True
        limit.start()
        complaint = ""
        with process:
            for line in process.stderr or ():
                word, _, rest = line.rstrip().partition(" ")
                if word == "progress":
                    share, _, stage = rest.partition(" ")
                    self.progress = float(share), stage
                elif complaint or word.lower() == "error:":
                    complaint = f"{complaint} {line.strip()}" if complaint else rest
            limit.cancel()
            with self._lock:
                self._running = None
        return process.returncode, complaint

    def _conclude(self, plan: Plan, answer: Path) -> None:
        from gpupool.domain.views.plans import PlanReport
        from gpupool.reports.plan.answer import basis, details, verdict
        from gpupool.reports.plan.prose import warning_sentences

        report = msgspec.json.decode(answer.read_bytes(), type=PlanReport)
        sentences = verdict(report), basis(report), *details(report)
        self._shelf.amend(
            plan.id, state="succeeded", answer=sentences, warnings=tuple(warning_sentences(report))
        )


def _demote(pid: int) -> None:
    """Its threads and processes inherit all of this. When memory runs out, it goes before the pool does."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, 19)
        os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def _kill(process: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
