"""What Slurm's accounting database holds, for every cluster that shares it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpupool.domain.clusters.slurm_names import PREFIX, ROOT_ACCOUNT, TEST_ACCOUNT
from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.accounts.settings import ASSOCIATION_KEYS, MARK, QOS_KEYS, Settings, tidy
from gpupool.engines.slurm.commands import Commands, Refused

_IDENTITY = ("Account", "Cluster", "User", "Partition", "ParentName")


@dataclass(frozen=True)
class Association:
    account: str
    cluster: str
    user: str
    """Empty for the account's own."""
    partition: str
    parent: str
    settings: Settings
    """Its own, without what it inherits."""


@dataclass(frozen=True)
class Database:
    cluster: str
    qos: Mapping[str, Settings]
    our_qos: frozenset[str]
    accounts: frozenset[str]
    our_accounts: frozenset[str]
    associations: Sequence[Association]

    @cached_property
    def tree(self) -> dict[str, Association]:
        """The accounts of this cluster."""
        return {a.account: a for a in self.associations if a.cluster == self.cluster and not a.user}

    @cached_property
    def members(self) -> list[Association]:
        """The users' associations on this cluster."""
        return [a for a in self.associations if a.cluster == self.cluster and a.user]

    @cached_property
    def elsewhere(self) -> list[Association]:
        return [a for a in self.associations if a.cluster != self.cluster]


def show(commands: Commands, *what: str, fields: Sequence[str]) -> list[list[str]]:
    """Only the last field may be free text, since sacctmgr escapes nothing and has no other separator."""
    try:
        output = commands.run(
            "sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={','.join(fields)}"
        )
    except Refused as refusal:
        raise Unavailable(f"cannot read Slurm's accounting database: {refusal.message}") from None
    rows = (line.split("|", len(fields) - 1) for line in output.split("\n") if line)
    return [row for row in rows if len(row) == len(fields)]


def read_database(commands: Commands, cluster: str) -> Database:
    qos = show(commands, "qos", fields=("Name", *QOS_KEYS, "Description"))
    fields = (*_IDENTITY, *ASSOCIATION_KEYS, "Description")
    accounts = show(commands, "account", "WithAssoc", "WOPLimits", fields=fields)
    database = Database(
        cluster,
        qos={row[0]: tidy(dict(zip(QOS_KEYS, row[1:-1], strict=True))) for row in qos},
        our_qos=_marked(qos),
        accounts=frozenset(row[0] for row in accounts),
        our_accounts=_marked(accounts),
        associations=[_association(row) for row in accounts if row[1]],
    )
    if "root" not in database.tree:
        raise Unavailable(
            f"slurmdbd shows no accounts of cluster {cluster}. Either the cluster is not registered there, "
            "or PrivateData hides them from a user who is no Slurm administrator"
        )
    return database


def _association(row: Sequence[str]) -> Association:
    account, cluster, user, partition, parent, *values, _ = row
    settings = tidy(dict(zip(ASSOCIATION_KEYS, values, strict=True)))
    return Association(account, cluster, user, partition, parent, settings)


def _marked(rows: Sequence[Sequence[str]]) -> frozenset[str]:
    names = (row[0] for row in rows if row[-1] == MARK)
    return frozenset(
        name for name in names if name in (ROOT_ACCOUNT, TEST_ACCOUNT) or name.startswith(PREFIX)
    )
