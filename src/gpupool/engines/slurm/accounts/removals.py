"""The changes that take away what gpupool made and the layout no longer has.

Slurm holds or cancels the waiting jobs of a deleted association, and deletes an account together with all
that is below it. So nothing goes until it is seen to be unused.
"""

from collections import defaultdict

from gpupool.domain.clusters.slurm_names import guarantee_account
from gpupool.engines.slurm.accounts.change import Change, Plan, Stage
from gpupool.engines.slurm.accounts.database import Association, Database
from gpupool.engines.slurm.accounts.layout import Layout
from gpupool.engines.slurm.accounts.settings import items
from gpupool.engines.slurm.accounts.uses import Uses


class Removals:
    def __init__(self, layout: Layout, database: Database, uses: Uses, plan: Plan) -> None:
        self._layout = layout
        self._database = database
        self._uses = uses
        self._plan = plan
        self._here = (f"Cluster={database.cluster}",)
        self._wanted = {(name, user.lower()) for name, a in layout.accounts.items() for user in a.users}
        self._users_elsewhere = {a.user for a in database.elsewhere}

    def plan(self) -> None:
        by_user: dict[str, list[Association]] = defaultdict(list)
        for association in self._database.members:
            by_user[association.user].append(association)
        for user, associations in by_user.items():
            self._remove_user(user, associations)
        self._remove_accounts()
        self._remove_qos()

    def _remove_user(self, user: str, associations: list[Association]) -> None:
        leaving = [found for found in associations if self._may_go(found)]
        if not leaving:
            return
        staying = {found.account for found in associations if found not in leaving}
        heirs = staying | {account for account, name in self._wanted if name == user.lower()}
        if not heirs and user not in self._users_elsewhere and user in self._uses.administrators:
            self._plan.problems.append(
                f"user {user} keeps their accounts, since their rights in Slurm would go with the last one. "
                f"Give them one of the site's: sacctmgr add user {user} Account=root"
            )
            return
        default = self._uses.default_accounts.get(user)
        needs_heir = bool(heirs) and default not in heirs and any(a.account == default for a in leaving)
        if needs_heir:
            heir = min(heirs, key=self._as_default)
            words = f"make {heir} the default account of user {user}, in place of {default}"
            settings, is_ready = (f"DefaultAccount={heir}",), heir in staying
            change = Change(Stage.DEFAULTS, words, "modify", "user", user, self._here, settings, (), is_ready)
            self._plan.changes.append(change)
        for found in leaving:
            is_default = found.account == default
            stage, where = Stage.LEAVING_CLUSTER if is_default else Stage.LEAVING_ACCOUNTS, [*self._here]
            if found.partition:
                stage = Stage.LEAVING_PARTITIONS
                where.append(f"Partition={found.partition}")
            words, accounts, is_ready = _removal(found), (found.account,), not (is_default and needs_heir)
            change = Change(stage, words, "delete", "user", user, tuple(where), (), accounts, is_ready)
            self._plan.changes.append(change)

    def _may_go(self, found: Association) -> bool:
        is_wanted = (found.account, found.user.lower()) in self._wanted and not found.partition
        if is_wanted or found.account not in self._database.our_accounts:
            return False
        if self._uses.has_jobs(account=found.account, user=found.user):
            self._plan.put_off.append(f"{_removal(found)}, {self._uses.until}")
            return False
        return True

    def _as_default(self, account: str) -> tuple[bool, bool, str]:
        return account in self._database.our_accounts, account.startswith(guarantee_account("")), account

    def _remove_accounts(self) -> None:
        database = self._database
        old = database.our_accounts - self._layout.accounts.keys()
        occupied = {found.account for found in database.members} | (database.tree.keys() - old)
        for name in list(occupied):
            while name in database.tree and (name := database.tree[name].parent) not in occupied:
                occupied.add(name)
        for name, found in database.tree.items():
            if found.parent in old and name not in database.our_accounts:
                self._plan.problems.append(
                    f"account {found.parent} stays, since the site's account {name} is below it"
                )
        elsewhere = {found.account for found in database.elsewhere}
        for name in sorted(old):
            if name in database.tree:
                words, is_ready = f"remove account {name}", name not in occupied
                self._plan.changes.append(
                    Change(
                        Stage.OLD_ACCOUNTS, words, "delete", "account", name, self._here, is_ready=is_ready
                    )
                )
            elif name not in elsewhere:
                # Accounts are global, and outlive their last association.
                change = Change(Stage.OLD_RECORDS, f"remove account {name}", "delete", "account", name)
                self._plan.changes.append(change)

    def _remove_qos(self) -> None:
        database = self._database
        if not (old := database.our_qos - self._layout.qos.keys()):
            return
        if any(found.account in database.our_accounts for found in database.elsewhere):
            return
        listed = {qos.lstrip("+-") for found in database.elsewhere for qos in items(found.settings, "QOS")}
        is_ready = database.our_accounts.isdisjoint(database.tree)
        for name in sorted(old - listed):
            words = f"remove QOS {name}"
            if is_ready and self._uses.has_jobs(qos=name):
                self._plan.put_off.append(f"{words}, {self._uses.until}")
            else:
                change = Change(Stage.OLD_RECORDS, words, "delete", "qos", name, is_ready=is_ready)
                self._plan.changes.append(change)


def _removal(found: Association) -> str:
    partition = f" in partition {found.partition}" if found.partition else ""
    return f"remove user {found.user} from {found.account}{partition}"
