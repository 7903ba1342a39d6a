"""What a machine should be, by its part in the cluster."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from gpupool.cluster import packages, places
from gpupool.cluster.keeper import groundwork, tls, unit_files
from gpupool.cluster.keeper.roster import Member, Roster
from gpupool.cluster.keeper.slurm_files import database_file, slurm_files
from gpupool.cluster.keeper.users import unix_users
from gpupool.cluster.messages import File, Folder, Manifest, Service, User
from gpupool.domain.clusters.slurm_names import BUILT_PROLOG
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.cluster_parts import HEAD_NFS
from gpupool.runner.slurm_spool import PROLOG_PATH

_KEYS = "/etc/ssh/gpupool-keys"
_DATABASE_SETTINGS = "[mysqld]\ninnodb_buffer_pool_size=1G\ninnodb_lock_wait_timeout=900\n"


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


def clients_of(roster: Roster) -> list[str]:
    return sorted({one.address for one in roster.members.values() if one.address and one.role != "head"})


@dataclass
class Draft:
    roster: Roster
    spec: ClusterSpec
    member: Member
    files: list[File] = field(default_factory=list)
    folders: list[Folder] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)

    def finish(self, id: str) -> Manifest:
        roster, member, storage = self.roster, self.member, self.spec.storage
        users = [User(name, uid, f"{storage.mount}/home/{name}") for name, uid in roster.uids.items()]
        self._add_basics()
        self._add_logins()
        if member.role == "head":
            self._add_head(users)
        if member.is_controller:
            self._add_controller()
            users.insert(0, User(places.SERVICE_USER, None, str(places.POOL_HOME)))
        if member.agent:
            self._add_node(member.agent.line)
        is_server = storage.source == HEAD_NFS and member.role == "head"
        mounts = not is_server and (member.is_controller or member.agent is not None)
        unit = None
        if mounts and storage.source:
            source = (
                f"{roster.head.address}:{storage.mount}" if storage.source == HEAD_NFS else storage.source
            )
            self.files.append(unit := unit_files.mount_unit(storage, source))
        return Manifest(
            id=id,
            parts=self._parts(),
            active=member.release.parts(member.is_controller),
            prunes=member.role != "head",
            packages=packages.for_machine(self.spec, member.role, member.has_gpus),
            users=tuple(users),
            files=tuple(self.files),
            hosts=self._hosts() if member.is_controller or member.agent else "",
            mount=storage.mount if mounts else "",
            mount_unit=Path(unit.path).name if unit else "",
            folders=tuple(self.folders),
            services=tuple(self.services),
            is_whole=member.is_surveyed and (member.agent is not None or not member.has_gpus),
            must_survey=not member.is_surveyed,
            has_gpus=member.has_gpus,
            reboot=member.reboot,
        )

    def _parts(self) -> tuple[str, ...]:
        roster, member = self.roster, self.member
        usable = filter(None, (member.release, roster.release, roster.previous, *roster.releases[-1:]))
        parts = [part for release in usable for part in release.parts(member.is_controller)]
        return tuple(dict.fromkeys([*parts, *(release.code for release in roster.releases)]))

    def _run(self, unit: str, *files: File, also: object = None, **options: object) -> None:
        """It is restarted when these files change."""
        self.files += [one for one in files if one not in self.files]
        self.services.append(Service(unit, digest(files, also), **options))  # type: ignore[arg-type]

    def _add_basics(self) -> None:
        roster = self.roster
        self._run("munge", File("/etc/munge/munge.key", roster.munge_key, 0o600, "munge"))
        url = groundwork.url(roster, self.spec, places.PUBLIC_API_PORT, from_inside=True)
        self.files.append(unit_files.command_file(url, not roster.site_certificate))
        self.files.append(File(unit_files.AUTHORITY, tls.public_part(roster.authority)))

    def _add_head(self, users: list[User]) -> None:
        mount, head = self.spec.storage.mount, self.member
        wanted = unix_users(self.spec, self.roster.policy)
        self.folders += [
            Folder(one.home, one.name, 0o750, is_kept=True) for one in users if one.name in wanted
        ]
        self.folders += Folder(self._state_folder(), "slurm", 0o700), Folder(str(places.POOL_HOME))
        if self.spec.storage.source == HEAD_NFS:
            clients = "".join(f"{mount} {one}(rw,sync,no_subtree_check)\n" for one in clients_of(self.roster))
            exports = File("/etc/exports.d/gpupool.exports", clients)
            self._run("nfs-server", exports, verb="reload-or-restart", is_shared=True)
        self._run(
            "mariadb", File("/etc/mysql/mariadb.conf.d/90-gpupool.cnf", _DATABASE_SETTINGS), is_shared=True
        )
        self._run(
            "slurmdbd",
            database_file((head.hostname, head.address)),
            unit_files.database_addition(),
            ready="6819",
        )

    def _add_controller(self) -> None:
        roster, member, backup = self.roster, self.member, self.roster.layout.backup
        if self.spec.cloud:
            self._run("gpupool-metadata", *unit_files.metadata_guard_files())
        if member.role == "head" or (backup and member.is_surveyed and backup.address == member.address):
            addition = unit_files.slurm_addition(
                "slurmctld", self._state_folder(), order="After=slurmdbd.service"
            )
            self._run("slurmctld", *self._slurm_files(), addition, ready="6817")
        near = "0.0.0.0" if self.spec.has_backup else "127.0.0.1"
        if member.role == "head":
            self._add_control_plane(near)
        if member.gateway:
            self.files.append(unit_files.gateway_unit(near))
            self.folders.append(Folder(str(places.GATEWAY_HOME), places.SERVICE_USER, 0o700))
            credential = File(unit_files.GATEWAY_CREDENTIAL, member.gateway.line, 0o600, places.SERVICE_USER)
            ready = f"http://127.0.0.1:{places.FURTHER_GATEWAY_PORT}/healthz"
            self._run("gpupool-gateway", credential, also=member.release, ready=ready)
        if member.certificate:
            first = roster.head.address if self.spec.has_backup else near
            second = (backup and backup.address) if self.spec.has_backup else near
            ports = (first, places.OWN_GATEWAY_PORT), (second, places.FURTHER_GATEWAY_PORT)
            proxy = unit_files.proxy_files(
                [f"{at}:{port}" for at, port in ports if at], member.role == "head"
            )
            certificate = File(unit_files.CERTIFICATE, member.certificate, 0o600)
            self._run("gpupool-proxy", certificate, *proxy, verb="reload-or-restart")

    def _add_control_plane(self, gateway_host: str) -> None:
        """A new version of a unit waits for the next release, which restarts one gateway at a time."""
        release = self.member.release
        self.files += unit_files.control_plane_units(self.member.address, gateway_host)
        self.files.append(File(unit_files.GROUNDWORK, groundwork.of(self.roster, self.spec)))
        self._run("gpupool", also=release, ready=f"http://127.0.0.1:{places.API_PORT}/healthz")
        self._run(
            "gpupool-own-gateway", also=release, ready=f"http://127.0.0.1:{places.OWN_GATEWAY_PORT}/healthz"
        )

    def _add_logins(self) -> None:
        """Only on controllers: on a node, a login could open GPUs that Slurm has not given it."""
        admitted = self.spec.users if self.member.is_controller else {}
        keys = {name: one.ssh_keys for name, one in admitted.items() if one.ssh_keys}
        self.files += [File(f"{_KEYS}/{name}", "\n".join([*lines, ""])) for name, lines in keys.items()]
        others = ",".join(["*", *(f"!{name}" for name in admitted)])
        rules = f"# {places.MARK}\nMatch Group {places.USERS_GROUP} User {others}\n    DenyUsers *\n"
        if keys:
            rules += f"Match User {','.join(keys)}\n    AuthorizedKeysFile .ssh/authorized_keys {_KEYS}/%u\n"
        rule = File("/etc/ssh/sshd_config.d/gpupool.conf", rules)
        self._run("ssh", rule, verb="try-reload-or-restart", is_shared=True)

    def _add_node(self, credential: str) -> None:
        self.files += unit_files.agent_unit(), File(BUILT_PROLOG, Path(PROLOG_PATH).read_text(), 0o755)
        self.folders.append(Folder("/var/lib/slurm/gpupool-node"))
        self._run(
            "gpupool-agent", File(unit_files.AGENT_CREDENTIAL, credential, 0o600), also=self.member.release
        )
        name = f'Environment="SLURMD_OPTIONS=-N {self.member.name}"'
        addition = unit_files.slurm_addition("slurmd", self.spec.storage.mount, name)
        self._run("slurmd", *self._slurm_files(), addition, ready="6818")

    def _slurm_files(self) -> tuple[File, ...]:
        head = self.roster.head
        return slurm_files(
            self.spec.name, (head.hostname, head.address), self._state_folder(), self.roster.layout
        )

    def _state_folder(self) -> str:
        parent = self.spec.storage.mount if self.spec.has_backup else "/var/lib/slurm"
        return f"{parent}/.gpupool-{self.spec.name}-{self.roster.id}"

    def _hosts(self) -> str:
        head, layout = self.roster.head, self.roster.layout
        names = {head.address: dict.fromkeys((head.name, head.hostname))}
        for one in filter(None, (layout.backup, *layout.nodes)):
            names.setdefault(one.address, {}).update(dict.fromkeys((one.name, one.hardware.hostname)))
        return "".join(f"{address} {' '.join(known_as)}\n" for address, known_as in names.items())
