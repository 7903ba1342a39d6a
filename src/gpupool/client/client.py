"""The typed Python API of a running pool."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from gpupool.client.transport import Transport, segment
from gpupool.domain.clusters.finding import Finding
from gpupool.domain.errors import PoolError, Unavailable
from gpupool.domain.views import pool as views
from gpupool.domain.views.alerts import AlertDelivery
from gpupool.home import Home

if TYPE_CHECKING:
    from gpupool.domain.views.nodes import NodeDetail
    from gpupool.domain.views.reliability import ReliabilityReport
    from gpupool.domain.views.telemetry import GpuSnapshot
    from gpupool.domain.views.usage import Repricing, UsageReport

_Answer = TypeVar("_Answer")

_QUICKEST_POLL_S = 0.05
_SLOWEST_POLL_S = 0.5


class Client:
    """Without arguments: the pool that the `gpupool` command would use. `pool` names a saved login.

    A workload is named by its id or its name; `project` picks among projects that use the same name.
    Every method raises a subclass of `PoolError` when it is refused. A client may be shared by threads.
    `on_outage` is called once each time that `wait` or `logs` begins to wait for the control plane's return.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        pool: str | None = None,
        timeout_s: float = 120.0,
        on_outage: Callable[[Unavailable], None] = lambda error: None,
    ) -> None:
        self._on_outage = on_outage
        self._transport = Transport(url, token, None if home is None else Home(Path(home)), timeout_s, pool)

    def status(self) -> views.PoolStatus:
        return self._call(views.PoolStatus, "GET", "/status")

    def nodes(self) -> list[views.NodeInfo]:
        return self._call(list[views.NodeInfo], "GET", "/nodes")

    def node(self, name: str) -> "NodeDetail":
        return self._on_node("GET", name)

    def drain_node(self, name: str, *, reason: str = "", when: str = "when-idle") -> "NodeDetail":
        """`when` work leaves, here and below: `now`, `after-checkpoint` or `when-idle`."""
        return self._on_node("POST", name, "/drain", {"reason": reason, "when": when})

    def resume_node(self, name: str) -> "NodeDetail":
        return self._on_node("POST", name, "/resume")

    def test_node(self, name: str, *, depth: str = "standard", when: str = "when-idle") -> "NodeDetail":
        return self._on_node("POST", name, "/test", {"depth": depth, "when": when})

    def reboot_node(self, name: str, *, when: str = "when-idle") -> "NodeDetail":
        return self._on_node("POST", name, "/reboot", {"when": when})

    def replace_node(self, name: str, *, when: str = "when-idle", reason: str = "") -> "NodeDetail":
        return self._on_node("POST", name, "/replace", {"when": when, "reason": reason})

    def proceed_with_node(self, name: str) -> "NodeDetail":
        """Lets a repair go on that a cap or a hold keeps back."""
        return self._on_node("POST", name, "/proceed")

    def _on_node(
        self, method: str, name: str, action: str = "", body: Mapping[str, object] | None = None
    ) -> "NodeDetail":
        from gpupool.domain.views.nodes import NodeDetail

        return self._call(NodeDetail, method, f"/nodes/{segment(name)}{action}", body=body)

    def gpus(self, *, idle: bool = False, limit: int | None = None) -> "GpuSnapshot":
        """Every GPU now, or only those that are held and idle. Past `limit`: breaches, then the idlest."""
        from gpupool.domain.views.telemetry import GpuSnapshot

        return self._call(GpuSnapshot, "GET", "/gpus", {"idle": idle, "limit": limit})

    def apply(
        self,
        spec: Mapping[str, object],
        *,
        dry_run: bool = False,
        again: bool = False,
        alongside: Sequence[str] = (),
        inherited_env: Mapping[str, str] | None = None,
    ) -> views.Applied:
        """`spec` has the keys of a spec file. `again` runs a job although an identical one has ended.

        In a dry run, `after` may also name what is `alongside`, and is yet to be applied.
        """
        body = {
            "spec": dict(spec),
            "dry_run": dry_run,
            "again": again,
            "inherited_env": dict(inherited_env or {}),
            **({"alongside": list(alongside)} if alongside else {}),
        }
        return self._call(views.Applied, "POST", "/apply", body=body)

    def submit(
        self, spec: Mapping[str, object], *, inherited_env: Mapping[str, str] | None = None
    ) -> views.WorkloadInfo:
        """Always a new job. `spec` has the keys of a job file, and needs no `kind`."""
        body = {"spec": {"kind": "job", **spec}, "inherited_env": dict(inherited_env or {})}
        return self._call(views.WorkloadInfo, "POST", "/jobs", body=body)

    def upload(self, folder: str | os.PathLike[str]) -> str:
        """Sends a folder, less what git would ignore. Work with the answer as its `upload` runs in a copy."""
        from gpupool.client import remote

        return remote.upload(self._transport, Path(folder))

    def workloads(self, *, ended: int = 0, project: str | None = None) -> list[views.WorkloadInfo]:
        """The live ones, and this many of those that ended last."""
        return self._call(list[views.WorkloadInfo], "GET", "/workloads", {"ended": ended, "project": project})

    def show(self, name: str, *, project: str | None = None) -> views.WorkloadDetail:
        return self._call(views.WorkloadDetail, "GET", f"/workloads/{segment(name)}", {"project": project})

    def stop(self, name: str, *, project: str | None = None) -> views.WorkloadInfo:
        """Returns while its runs may still be using their grace."""
        return self._call(
            views.WorkloadInfo, "POST", f"/workloads/{segment(name)}/stop", {"project": project}
        )

    def restart(self, name: str, *, project: str | None = None) -> views.WorkloadInfo:
        """Replaces an endpoint's replicas one by one, requeues a running job, or starts what has ended."""
        path = f"/workloads/{segment(name)}/restart"
        return self._call(views.WorkloadInfo, "POST", path, {"project": project})

    def rollback(self, name: str, *, project: str | None = None) -> views.WorkloadInfo:
        """Undoes an endpoint's update that is under way, or else goes back to the version before."""
        path = f"/workloads/{segment(name)}/rollback"
        return self._call(views.WorkloadInfo, "POST", path, {"project": project})

    def wait(
        self, name: str, *, project: str | None = None, timeout_s: float | None = None
    ) -> views.WorkloadDetail:
        """Until a job has ended, or an endpoint is ready, idle or stopped. Raises `TimeoutError`.

        It waits through a restart of the control plane.
        """
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        workload, pause_s = self.show(name, project=project), _QUICKEST_POLL_S
        while workload.ended_at is None and workload.state not in ("ready", "idle"):
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(f"{workload.name} is still {workload.state}")
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.2, _SLOWEST_POLL_S)
            workload = self._patiently(partial(self.show, workload.id), deadline) or workload
        return workload

    def log_page(
        self,
        name: str,
        *,
        project: str | None = None,
        cursor: str | None = None,
        node: str | None = None,
        attempt: int | None = None,
    ) -> views.LogPage:
        """`node` is a name or a rank. `attempt` counts runs from 1, or back from -1."""
        query = {"project": project, "cursor": cursor, "node": node, "attempt": attempt}
        return self._call(views.LogPage, "GET", f"/workloads/{segment(name)}/logs", query)

    def logs(
        self,
        name: str,
        *,
        project: str | None = None,
        follow: bool = False,
        node: str | None = None,
        attempt: int | None = None,
    ) -> Iterator[views.LogPage]:
        """Pages until the log's present end. With `follow`, until the workload's, through restarts."""
        read = partial(self.log_page, node=node, attempt=attempt)
        page, pause_s = read(name, project=project), _QUICKEST_POLL_S
        yield page
        while page.more or (follow and page.workload.ended_at is None):
            pause_s = _QUICKEST_POLL_S if page.chunks else min(pause_s * 1.2, _SLOWEST_POLL_S)
            time.sleep(0 if page.more else pause_s)
            next_page = partial(read, page.workload.id, cursor=page.cursor)
            page = (self._patiently(next_page, None) if follow else None) or next_page()
            yield page

    def events(
        self, *, after: int | None = None, limit: int = 1000, workload_id: str | None = None
    ) -> list[views.EventInfo]:
        """Oldest first: those whose ids follow `after`, or else the latest."""
        query = {"after": after, "limit": limit, "workload_id": workload_id}
        return self._call(list[views.EventInfo], "GET", "/events", query)

    def usage(
        self,
        by: str | Sequence[str] = "project",
        *,
        start: date | str | None = None,
        end: date | str | None = None,
        month: str | None = None,
        overhead: str = "separate",
        daily: bool = False,
        timezone: str | None = None,
    ) -> "UsageReport":
        """The whole record, unless a period is given. A time without an offset is in the pool's zone.

        `overhead` may be `spread`, `daily` fills the report's `days`, and `timezone` replaces the pool's.
        """
        from gpupool.domain.views.usage import UsageReport

        query = {"by": by if isinstance(by, str) else ",".join(by), "from": start, "to": end, "month": month}
        options = {"overhead": overhead, "daily": daily, "timezone": timezone}
        return self._call(UsageReport, "GET", "/usage", query | options)

    def reliability(
        self,
        *,
        start: date | str | None = None,
        end: date | str | None = None,
        month: str | None = None,
        timezone: str | None = None,
        job_gpus: Sequence[int] = (),
        checkpoint_time: str | None = None,
        restart_time: str | None = None,
    ) -> "ReliabilityReport":
        """The period is as for `usage`. The last three are for advice on checkpoints; a time is like `5m`."""
        from gpupool.domain.views.reliability import ReliabilityReport

        period = {"from": start, "to": end, "month": month, "timezone": timezone}
        times = {"checkpoint_time": checkpoint_time, "restart_time": restart_time}
        query = {**period, **times, "job_gpus": ",".join(map(str, job_gpus))}
        return self._call(ReliabilityReport, "GET", "/reliability", query)

    def export(self) -> bytes:
        """The whole record, as the bytes of a file that `gpupool usage` reads."""
        return self._transport.request("GET", "/export")

    def reprice(self, months: Sequence[str] | None, *, dry_run: bool = False) -> "list[Repricing]":
        """Charges closed months by today's prices and teams. None is all of them."""
        from gpupool.domain.views.usage import Repricing

        named = [months] if isinstance(months, str) else months and list(months)
        return self._call(list[Repricing], "POST", "/reprice", body={"months": named, "dry_run": dry_run})

    def verify(self) -> views.Verification:
        return self._call(views.Verification, "GET", "/verify")

    def create_token(
        self,
        *,
        user: str | None = None,
        role: str | None = None,
        expires: str | None = None,
        node: str | None = None,
        gateway: str | None = None,
    ) -> views.TokenInfo:
        """With `node` or `gateway`, the secret is the line that this node's agent or that gateway needs."""
        body = {"user": user, "role": role, "expires": expires, "node": node, "gateway": gateway}
        return self._call(views.TokenInfo, "POST", "/tokens", body=body)

    def tokens(self) -> list[views.TokenInfo]:
        return self._call(list[views.TokenInfo], "GET", "/tokens")

    def revoke_token(self, token_id: str) -> views.TokenInfo:
        return self._call(views.TokenInfo, "DELETE", f"/tokens/{segment(token_id)}")

    def sign_in_link(self) -> str:
        """It signs one browser in to the console with this client's rights, within ten minutes."""
        link = self._call(dict[str, str | None], "POST", "/sign-in-links")
        return f"{link['url'] or self._transport.locate()[0].rstrip('/')}{link['path']}"

    def create_key(
        self,
        endpoint: str | None = None,
        *,
        project: str | None = None,
        name: str | None = None,
        requests_per_minute: int | None = None,
        tokens_per_minute: int | None = None,
        priority: str | None = None,
    ) -> views.KeyInfo:
        """With a project and no endpoint, it opens all of that project's, present and future."""
        limits = {"requests_per_minute": requests_per_minute, "tokens_per_minute": tokens_per_minute}
        body = {"endpoint": endpoint, "project": project, "name": name, **limits}
        body |= {"priority": priority} if priority else {}
        return self._call(views.KeyInfo, "POST", "/keys", body=body)

    def keys(self) -> list[views.KeyInfo]:
        return self._call(list[views.KeyInfo], "GET", "/keys")

    def revoke_key(self, key_id: str) -> views.KeyInfo:
        return self._call(views.KeyInfo, "DELETE", f"/keys/{segment(key_id)}")

    def set_secret(
        self, name: str, value: str, *, project: str | None = None, control_plane: bool = False
    ) -> views.SecretInfo:
        """Runs that start from now on get this value. No method gives it back."""
        body = {"value": value, "project": project, "control_plane": control_plane}
        return self._call(views.SecretInfo, "PUT", f"/secrets/{segment(name)}", body=body)

    def secrets(self, *, project: str | None = None) -> list[views.SecretInfo]:
        return self._call(list[views.SecretInfo], "GET", "/secrets", {"project": project})

    def delete_secret(
        self, name: str, *, project: str | None = None, control_plane: bool = False
    ) -> views.SecretInfo:
        query = {"project": project, "control_plane": control_plane}
        return self._call(views.SecretInfo, "DELETE", f"/secrets/{segment(name)}", query)

    def send_test_alert(self, channel: str | None = None) -> list[AlertDelivery]:
        """To every channel, unless one is named."""
        return self._call(list[AlertDelivery], "POST", "/alerts/test", {"channel": channel})

    def inspect_cluster(self) -> list[Finding]:
        """What the cluster's configuration lacks, with the lines to add."""
        return self._call(list[Finding], "GET", "/cluster/findings")

    def manage_cluster(self, partitions: Sequence[str] = (), *, dry_run: bool = False) -> views.ClusterChange:
        """All partitions, unless some are named."""
        named = [partitions] if isinstance(partitions, str) else list(partitions)
        return self._call(
            views.ClusterChange, "POST", "/cluster/manage", body={"partitions": named, "dry_run": dry_run}
        )

    def leave_cluster(self, *, dry_run: bool = False) -> views.ClusterChange:
        return self._call(views.ClusterChange, "POST", "/cluster/leave", body={"dry_run": dry_run})

    def shut_down(self, *, stop_work: bool = False) -> views.Shutdown:
        """Returns at once; the control plane ends afterwards."""
        return self._call(views.Shutdown, "POST", "/shutdown", body={"stop_work": stop_work})

    def _patiently(self, ask: Callable[[], _Answer], deadline: float | None) -> _Answer | None:
        """Asks until the control plane answers. None once the deadline has passed."""
        is_first = True
        while is_first or deadline is None or time.monotonic() < deadline:
            try:
                return ask()
            except Unavailable as error:
                if is_first:
                    self._on_outage(error)
            is_first = False
            time.sleep(_SLOWEST_POLL_S)
        return None

    def _call(
        self,
        kind: type[_Answer],
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        body: object = None,
    ) -> _Answer:
        answer = self._transport.request(method, path, query, body)
        try:
            return msgspec.json.decode(answer, type=kind)
        except msgspec.DecodeError as error:
            raise PoolError(f"the answer is not one that a pool of this version gives: {error}") from None
