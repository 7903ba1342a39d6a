"""The accounts and QOS that a policy comes to."""

from dataclasses import dataclass, field

from gpupool.domain.clusters.slurm_names import (
    HOLDER_QOS,
    ROOT_ACCOUNT,
    TEST_ACCOUNT,
    TEST_QOS,
    guarantee_account,
    priority_qos,
    project_account,
    team_account,
)
from gpupool.domain.names import DEFAULT_PROJECT, DEFAULT_TEAM, UNTYPED
from gpupool.domain.priority import Priority
from gpupool.domain.specs.pool import PoolSpec, Team
from gpupool.engines.slurm.accounts.database import Database
from gpupool.engines.slurm.accounts.names import is_plain
from gpupool.engines.slurm.accounts.ranks import ranks
from gpupool.engines.slurm.accounts.settings import Settings, tidy
from gpupool.engines.slurm.observing.site import Site

# One more would mean "use the parent's".
_MOST_SHARES = 2**31 - 2


@dataclass(frozen=True)
class Wanted:
    spec: PoolSpec
    owner: str | None
    """The one Unix user of a single-user pool."""
    extra: frozenset[tuple[str, str]]
    """The project and Unix user of live work, which the teams may not foresee."""
    gpu_types: tuple[str, ...]


@dataclass(frozen=True)
class Account:
    purpose: str
    parent: str
    depth: int
    settings: Settings
    users: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Layout:
    qos: dict[str, Settings] = field(default_factory=dict)
    accounts: dict[str, Account] = field(default_factory=dict)
    """Parents first."""
    problems: list[str] = field(default_factory=list)


def lay_out(wanted: Wanted, site: Site, database: Database) -> Layout:
    builder = _Builder(wanted, site, database)
    spec, owner = wanted.spec, wanted.owner
    for name, team in spec.teams.items():
        builder.add_team(name)
        members = [spec.users[member].unix_user for member in team.members if member in spec.users]
        for project in team.projects:
            builder.add_project(project, [owner] if owner else members)
    for name, guarantee in spec.guarantees.items():
        users = [user] if (user := owner or guarantee.run_as) else []
        builder.add_guarantee(name, users)
        builder.add_project(guarantee.project, users)
    if owner:
        builder.add_project(DEFAULT_PROJECT, [owner])
    for project, user in sorted(wanted.extra):
        if project:  # a test has none
            builder.add_project(project, [user])
    if tester := owner or spec.health.tests.run_as:
        builder.add_tests(tester)
    return builder.layout


class _Builder:
    """Leaves out what would touch an object of the site's, along with everything below it."""

    def __init__(self, wanted: Wanted, site: Site, database: Database) -> None:
        self._spec = wanted.spec
        self._gpu_types = wanted.gpu_types or tuple(sorted(site.tracked_gpu_types)) or (UNTYPED,)
        self._site = site
        self._database = database
        self.layout = Layout()
        for name, priority in ranks(database).items():
            if name in database.qos and name not in database.our_qos:
                self._foreign("QOS", name)
            else:
                # A holder must not end at a partition's MaxTime, even with no control plane to lift it.
                flags = "DenyOnLimit,PartitionTimeLimit" if name == HOLDER_QOS else "DenyOnLimit"
                self.layout.qos[name] = {"Priority": str(priority), "Flags": flags}
        # Its share among the site's accounts is for the site to choose.
        found = database.tree.get(ROOT_ACCOUNT)
        share = tidy({"Fairshare": found.settings.get("Fairshare", "") if found else ""})
        self._add(ROOT_ACCOUNT, Account("the pool", "root", 0, share), [])

    def add_team(self, name: str) -> None:
        team = self._spec.teams.get(name, Team())
        shares = min(max(sum(map(team.quota_of, self._gpu_types)), 1), _MOST_SHARES)
        settings = tidy({"Fairshare": str(shares), "GrpTRES": self._limits(name, team)})
        self._add(team_account(name), Account(f"team {name}", ROOT_ACCOUNT, 1, settings), [])

    def add_project(self, name: str, users: list[str]) -> None:
        # Live work can outlast its project's place in the policy.
        team = self._spec.team_of(name) or DEFAULT_TEAM
        self.add_team(team)
        highest = self._spec.max_priority_of(team).level
        qos = [priority_qos(each) for each in Priority if each.level <= highest]
        default = qos[min(highest, Priority.NORMAL.level)]
        if default in self.layout.qos:
            allowed = ",".join(each for each in qos if each in self.layout.qos)
            settings = tidy({"QOS": allowed, "DefaultQOS": default})
            account = Account(f"project {name.lower()}", team_account(team), 2, settings)
            self._add(project_account(name), account, users)

    def add_guarantee(self, name: str, users: list[str]) -> None:
        if HOLDER_QOS in self.layout.qos:
            settings = {"QOS": HOLDER_QOS, "DefaultQOS": HOLDER_QOS}
            self._add(guarantee_account(name), Account(f"guarantee {name}", ROOT_ACCOUNT, 1, settings), users)

    def add_tests(self, user: str) -> None:
        """Outside every team, so that no limit binds it."""
        if TEST_QOS in self.layout.qos:
            settings = {"QOS": TEST_QOS, "DefaultQOS": TEST_QOS}
            self._add(TEST_ACCOUNT, Account("acceptance tests", ROOT_ACCOUNT, 1, settings), [user])

    def _add(self, name: str, account: Account, users: list[str]) -> None:
        accounts = self.layout.accounts
        if account.depth and account.parent not in accounts:
            return
        if name in self._database.accounts and name not in self._database.our_accounts:
            self._foreign("account", name)
        elif not is_plain(name):
            self._problem(f"Slurm cannot take the account name {name!r}")
        elif (other := accounts.setdefault(name, account)).purpose != account.purpose:
            self._problem(f"{account.purpose} gets no account, since {name} is that of {other.purpose}")
        else:
            for user in users:
                if is_plain(user):
                    other.users.add(user)
                else:
                    self._problem(f"Slurm cannot take the user name {user!r}")

    def _limits(self, name: str, team: Team) -> str:
        limits = {each: limit for each in self._gpu_types if (limit := team.limit_of(each)) is not None}
        tracked = self._site.tracked_gpu_types
        amounts = [f"gres/gpu:{each}={limit}" for each, limit in limits.items() if each in tracked]
        # A total would also cap the types that have no limit.
        has_total = self._site.tracks_gpus and len(limits) == len(self._gpu_types)
        if has_total:
            amounts.append(f"gres/gpu={sum(limits.values())}")
        if not (has_total and len(limits) == 1):
            for each in sorted(limits.keys() - tracked):
                lack = f"AccountingStorageTRES lacks gres/gpu:{each}"
                if each == UNTYPED:
                    lack = "they have no Type in gres.conf" if self._site.tracks_gpus else "it tracks no GPUs"
                self._problem(f"Slurm cannot hold team {name} to its limit on {each} GPUs: {lack}")
        return ",".join(amounts)

    def _foreign(self, kind: str, name: str) -> None:
        self._problem(
            f"the {kind} {name} was not made by gpupool, so it is left alone and not used, "
            "and work that needs it cannot start"
        )

    def _problem(self, problem: str) -> None:
        if problem not in self.layout.problems:
            self.layout.problems.append(problem)
