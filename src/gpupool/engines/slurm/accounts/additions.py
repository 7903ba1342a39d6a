"""The changes that make what the layout has, and put right what has drifted."""

from collections import defaultdict

from gpupool.domain.clusters.slurm_names import HOLDER_QOS, ROOT_ACCOUNT, TEST_ACCOUNT
from gpupool.engines.slurm.accounts.change import Change, Plan, Stage
from gpupool.engines.slurm.accounts.database import Association, Database
from gpupool.engines.slurm.accounts.layout import Account, Layout
from gpupool.engines.slurm.accounts.settings import MARK, Settings, assignments, describe, items, tidy
from gpupool.engines.slurm.accounts.uses import Uses


class Additions:
    def __init__(self, layout: Layout, database: Database, uses: Uses, plan: Plan) -> None:
        self._layout = layout
        self._database = database
        self._uses = uses
        self._plan = plan
        self._here = (f"Cluster={database.cluster}",)

    def plan(self) -> None:
        for name, settings in self._layout.qos.items():
            self._keep_qos(name, settings)
        for name, account in self._layout.accounts.items():
            if found := self._database.tree.get(name):
                self._repair_account(found, account)
            else:
                self._add_account(name, account)
        self._keep_users()
        if HOLDER_QOS in self._layout.qos:
            self._check_holder_qos()

    def _keep_qos(self, name: str, wanted: Settings) -> None:
        if name not in self._database.qos:
            words = f"add QOS {name}, with Priority {wanted['Priority']}"
            settings = (f"Description={MARK}", *assignments({}, wanted))
            self._plan.changes.append(Change(Stage.QOS, words, "add", "qos", name, settings=settings))
        elif settings := assignments(found := self._database.qos[name], wanted):
            words = f"change QOS {name}: {describe(found, wanted)}"
            self._plan.changes.append(Change(Stage.QOS, words, "modify", "qos", name, settings=settings))

    def _add_account(self, name: str, account: Account) -> None:
        own = assignments({}, account.settings)
        words = f"add account {name} for {account.purpose}" + (f", with {' '.join(own)}" if own else "")
        settings = (f"Parent={account.parent}", f"Description={MARK}", f"Organization={ROOT_ACCOUNT}", *own)
        stage = Stage(Stage.ROOT + account.depth)
        self._plan.changes.append(Change(stage, words, "add", "account", name, self._here, settings))

    def _repair_account(self, found: Association, account: Account) -> None:
        def modify(words: str, *settings: str) -> None:
            stage = Stage(Stage.ROOT + account.depth)
            self._plan.changes.append(Change(stage, words, "modify", "account", name, self._here, settings))

        name, wanted = found.account, account.settings
        if found.parent != account.parent:
            modify(f"move account {name} from {found.parent} to {account.parent}", f"Parent={account.parent}")
        if needed := self._needed_qos(found, items(wanted, "QOS")):
            wanted = tidy({**wanted, "QOS": ",".join([*items(wanted, "QOS"), *needed])})
        if settings := assignments(found.settings, wanted):
            modify(f"change account {name}: {describe(found.settings, wanted)}", *settings)

    def _keep_users(self) -> None:
        found = {(a.account, a.user.lower()): a for a in self._database.members if not a.partition}
        lacking: dict[tuple[Stage, bool, str], list[str]] = defaultdict(list)
        for name, account in self._layout.accounts.items():
            is_special = account.settings.get("DefaultQOS") == HOLDER_QOS or name == TEST_ACCOUNT
            stage = Stage.GUARANTEE_USERS if is_special else Stage.PROJECT_USERS
            for user in sorted(account.users):
                if association := found.get((name, user.lower())):
                    self._repair_user(association, user, account)
                else:
                    lacking[stage, name in self._database.tree, user].append(name)
        for (stage, is_ready, user), accounts in lacking.items():
            words = f"add user {user} to {', '.join(accounts)}"
            change = Change(stage, words, "add", "user", user, self._here, (), tuple(accounts), is_ready)
            self._plan.changes.append(change)

    def _repair_user(self, found: Association, spelling: str, account: Account) -> None:
        """A user has no settings of their own: they inherit the account's."""
        if found.user != spelling:
            self._plan.problems.append(
                f"Slurm keeps the Unix user {spelling} as {found.user}, and so does not know them. "
                "Add Parameters=PreserveCaseUser to slurmdbd.conf"
            )
        wanted: Settings = {}
        if self._needed_qos(found, items(account.settings, "QOS")):
            wanted = {key: value for key, value in found.settings.items() if "QOS" in key}
        if settings := assignments(found.settings, wanted):
            user, accounts = found.user, (found.account,)
            words = f"change user {user} in {found.account}: {describe(found.settings, wanted)}"
            change = Change(Stage.USER_LIMITS, words, "modify", "user", user, self._here, settings, accounts)
            self._plan.changes.append(change)

    def _needed_qos(self, found: Association, wanted: list[str]) -> list[str]:
        """Those that are to go but have jobs, which would never start without them."""
        account, user = found.account, found.user or None
        own = {qos.removeprefix("+") for qos in items(found.settings, "QOS") if not qos.startswith("-")}
        needed = [
            qos
            for qos in sorted(own - set(wanted))
            if self._uses.has_jobs(account=account, user=user, qos=qos)
        ]
        holder = f"user {user} in {account}" if user else f"account {account}"
        self._plan.put_off.extend(f"take QOS {qos} from {holder}, {self._uses.until}" for qos in needed)
        return needed

    def _check_holder_qos(self) -> None:
        database = self._database
        for found in (*database.tree.values(), *database.members):
            listed = (qos.removeprefix("+") for qos in items(found.settings, "QOS"))
            if found.account not in database.our_accounts and HOLDER_QOS in listed:
                holder = f"user {found.user} in " if found.user else ""
                self._plan.problems.append(
                    f"{holder}the site's account {found.account} may use QOS {HOLDER_QOS}, "
                    "which is meant for guarantees alone"
                )
