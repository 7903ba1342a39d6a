"""Each machine's manifest. Its id is worked out without it, since most are never sent."""

from gpupool.cluster.keeper import groundwork
from gpupool.cluster.keeper.drafting import Draft, clients_of, digest
from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.messages import Manifest


class Manifests:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._generation = -1
        self._common = self._layout = self._of_head = ""

    def id_of(self, name: str) -> str:
        keeper = self._keeper
        with keeper.lock:
            roster, one = keeper.roster, keeper.roster.members[name]
            if self._generation != keeper.generation:
                self._generation, self._layout = keeper.generation, digest(roster.layout)
                head = roster.head.address, roster.head.public_address, roster.head.hostname
                shared = (
                    roster.spec,
                    roster.policy,
                    roster.uids,
                    roster.releases,
                    roster.release,
                    roster.previous,
                )
                self._common = digest(__file__, head, shared)
                self._of_head = digest(groundwork.of(roster, keeper.spec), clients_of(roster))
            own = (
                one.release,
                one.agent,
                one.gateway,
                one.certificate,
                one.reboot,
                one.is_surveyed,
                one.retired_ms,
            )
            layout = self._layout if one.agent or one.is_controller else ""
            return digest(self._common, own, layout, self._of_head if one.role == "head" else "")

    def is_applied(self, name: str) -> bool:
        word = self._keeper.words.get(name)
        return word is not None and word.report.applied == self.id_of(name)

    def of(self, name: str) -> Manifest:
        keeper = self._keeper
        with keeper.lock:
            member = keeper.roster.members[name]
            if member.retired_ms is not None and not member.is_made:
                return Manifest(id=self.id_of(name), leaves=True)
            return Draft(keeper.roster, keeper.spec, member).finish(self.id_of(name))
