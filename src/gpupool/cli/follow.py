"""Prints a workload's log as it grows, and says on stderr what happens to the workload meanwhile."""

import sys
from typing import NoReturn, TextIO

from gpupool.cli.terminal import tell
from gpupool.client.client import Client
from gpupool.domain.views.pool import LogChunk, WorkloadDetail, WorkloadInfo

_MAX_UNFINISHED_LINE = 64 * 1024
_NOT_WORTH_SAYING = (None, "starting", "queued")


def print_log(
    client: Client,
    name: str,
    follow: bool,
    project: str | None = None,
    to_stderr: bool = False,
    node: str | None = None,
    attempt: int | None = None,
) -> WorkloadInfo:
    """Returns the workload as it was last seen."""
    detail = client.show(name, project=project)
    printer = _Printer(
        sys.stderr if to_stderr else sys.stdout, detail, is_of_one_node=node is not None and node.isdigit()
    )
    workload: WorkloadInfo = detail
    teller = Teller()
    for page in client.logs(workload.id, follow=follow, node=node, attempt=attempt):
        workload = page.workload
        for chunk in page.chunks:
            printer.write(chunk)
        if follow:
            teller.tell_news(workload)
    printer.finish()
    return workload


class Teller:
    """Says why a workload waits or stops, each time that changes."""

    def __init__(self) -> None:
        self._said: str | None = None

    def tell_news(self, workload: WorkloadInfo) -> None:
        if workload.reason_code not in (self._said, *_NOT_WORTH_SAYING) and workload.ended_at is None:
            tell(f"gpupool: {workload.name} is {workload.state}: {workload.reason}{_estimate(workload)}")
        self._said = workload.reason_code


def _estimate(workload: WorkloadInfo) -> str:
    from gpupool.reports.wording import expected_start

    return f"; {expected_start(workload.estimated_start_at)}" if workload.estimated_start_at else ""


def exit_with(workload: WorkloadInfo) -> NoReturn:
    """With the job's own status. A job that did not succeed never gives 0."""
    if workload.state not in ("failed", "stopped"):
        sys.exit(0)
    tell(f"gpupool: {workload.name} {workload.state}: {workload.reason}")
    sys.exit(workload.exit_code or 1)


class _Printer:
    """One process's output is passed on as it is. Lines of several nodes or replicas say whose they are."""

    def __init__(self, stream: TextIO, workload: WorkloadDetail, is_of_one_node: bool) -> None:
        self._stream = stream
        self._is_endpoint = workload.kind == "endpoint"
        self._has_ranks = (workload.spec or {}).get("nodes") != 1 and not is_of_one_node
        self._is_plain = not (self._is_endpoint or self._has_ranks or workload.tasks)
        self._unfinished: dict[str, str] = {}

    def write(self, chunk: LogChunk) -> None:
        if self._is_plain:
            self._stream.write(chunk.text)
        else:
            label = f"replica {chunk.attempt}" if self._is_endpoint else f"rank {chunk.rank}"
            if chunk.task is not None:
                label = f"task {chunk.task}" + f", {label}" * self._has_ranks
            *lines, rest = (self._unfinished.pop(label, "") + chunk.text).split("\n")
            if len(rest) > _MAX_UNFINISHED_LINE:
                lines.append(rest)
            elif rest:
                self._unfinished[label] = rest
            self._stream.writelines(f"[{label}] {line}\n" for line in lines)
        self._stream.flush()

    def finish(self) -> None:
        self._stream.writelines(f"[{label}] {rest}\n" for label, rest in self._unfinished.items())
        self._stream.flush()
