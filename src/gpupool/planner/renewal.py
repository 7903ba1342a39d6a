"""How much of each commitment to renew, as far as its terms allow."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from gpupool.domain.instants import to_datetime
from gpupool.domain.units import DAY_MS, HOUR_MS, count_of
from gpupool.domain.views.plans import Renewal
from gpupool.ledger.money.contracts import Contract

_CONDITION = re.compile(r"\b(if|unless|without|until|when|except)\b[^,;.]*")
_RENEWS = re.compile(
    r"\b(renews|extends|rolls|rolling|roll ?over|evergreen|auto\w* ?(renew|extend)\w*|will (renew|extend)"
    r"|(renew|extend)\w* auto\w*)\b|^\s*(renew|renewal|extend)\s*$"
)
_DOES_NOT = re.compile(r"\b(no|not|non|never|manual\w*|option\w*|may|only|off|disabled)\b|n't|renewable")
_SEAM_MS = 2 * DAY_MS
"""People write a contract's last day as its end, and the next day as its successor's start."""


@dataclass(frozen=True)
class Adviser:
    needed_gpus: int
    node_gpus: int
    now_ms: int
    zone: tzinfo

    def renewals(self, contracts: Sequence[Contract]) -> list[Renewal]:
        """Those that can be are resized now. As each ends, it is renewed for what the others leave."""
        coming = sorted((one for one in contracts if one.end_ms > self.now_ms), key=self._order)
        # By position, since two pools may each have one of the same name.
        in_force = {at: one for at, one in enumerate(coming) if one.start_ms <= self.now_ms}
        sizes = self._resized(coming, in_force)
        surplus = sum(sizes[at] for at in in_force) - self.needed_gpus
        renewals, renewed = [], 0
        for at, contract in enumerate(coming):
            later = {
                other: one
                for other, one in enumerate(coming)
                if other > at and one.start_ms <= contract.end_ms + _SEAM_MS
            }
            others = renewed + sum(sizes[other] for other in later)
            wanted = -(-max(0, self.needed_gpus - others) // self.node_gpus) * self.node_gpus
            gpus = contract.gpus if self._is_locked(contract) else wanted
            sentences = [*self._at_its_end(contract, wanted, others), *self._seams(contract, later.values())]
            if change := sizes[at] - contract.gpus:
                sentences.append(self._resizing(contract, change, coming[min(in_force)].end_ms))
            elif at in in_force and not contract.resizable and (part := min(surplus, contract.gpus)):
                sentences.append(self._until_then(contract, part))
                surplus -= part
            renewed += gpus
            renewals.append(
                Renewal(
                    commitment=contract.name,
                    gpus=contract.gpus,
                    end=to_datetime(contract.end_ms, self.zone),
                    notice_by=None
                    if contract.notice_ms is None
                    else to_datetime(contract.notice_ms, self.zone),
                    renew_gpus=gpus,
                    advice=" ".join(sentences),
                )
            )
        return renewals

    def _order(self, contract: Contract) -> tuple[int, bool, float, str]:
        """Of those that end together, the dearest is cut first."""
        return (
            contract.end_ms,
            not self._is_locked(contract),
            -_price(contract),
            contract.name,
        )

    def _is_locked(self, contract: Contract) -> bool:
        return (
            _renews_itself(contract) and contract.notice_ms is not None and contract.notice_ms <= self.now_ms
        )

    def _at_its_end(self, contract: Contract, wanted: int, others: int) -> Iterator[str]:
        end, gpus = self._day(contract.end_ms), f"{contract.gpus:,}"
        notice = "" if contract.notice_ms is None else self._day(contract.notice_ms)
        if self._is_locked(contract):
            yield f"It renews itself on {end} with all {gpus} GPUs, since notice was due by {notice}."
            if wanted != contract.gpus:
                yield f"{wanted:,} would be the right number, so ask the provider for an exception."
            return
        if not wanted:
            yield f"Let it end on {end}."
        elif wanted == contract.gpus:
            yield f"Renew all {gpus} GPUs on {end}."
        else:
            yield f"Renew with {wanted:,} GPUs in place of {gpus} on {end}."
        if others:
            yield f"Other commitments then have {others:,} of the {self.needed_gpus:,} that are needed."
        if contract.notice_ms is not None and contract.notice_ms <= self.now_ms:
            yield f"Notice was due by {notice}, so check that the terms can still be chosen."
        elif contract.notice_ms is not None:
            days = count_of((contract.notice_ms - self.now_ms) // DAY_MS, "day")
            yield f"Give notice by {notice}, in {days}."
        if _renews_itself(contract) and wanted != contract.gpus:
            yield "Without notice, it renews as it is."

    def _resized(self, coming: Sequence[Contract], in_force: Mapping[int, Contract]) -> list[int]:
        """The cheapest grows, and the dearest shrinks, but not by what it has to cover when others end."""
        sizes = [one.gpus for one in coming]
        resizable = [at for at, one in in_force.items() if one.resizable]
        resizable.sort(key=lambda at: _price(coming[at]), reverse=True)
        if resizable and (lack := self.needed_gpus - sum(sizes[at] for at in in_force)) > 0:
            sizes[resizable[-1]] += lack
        for at in resizable:
            lasting = sum(
                sizes[other]
                for other, one in in_force.items()
                if one.end_ms >= coming[at].end_ms or _price(one) < _price(coming[at])
            )
            sizes[at] -= max(0, min(lasting - self.needed_gpus, sizes[at]))
        return sizes

    def _seams(self, contract: Contract, later: Iterable[Contract]) -> Iterator[str]:
        for successor in later:
            if successor.start_ms > contract.end_ms:
                yield f"{successor.name} begins only on {self._day(successor.start_ms)}, so check the dates."

    def _resizing(self, contract: Contract, change: int, first_end_ms: int) -> str:
        """After the first commitment ends, what is saved depends on its renewal."""
        if change > 0:
            return f"It can be resized, and {change:,} more GPUs are needed already."
        until = "then" if first_end_ms == contract.end_ms else f"at least {self._day(first_end_ms)}"
        cost = self._cost(contract, -change, first_end_ms)
        return f"It can be resized now, which saves paying for {-change:,} GPUs until {until}{cost}."

    def _until_then(self, contract: Contract, surplus: int) -> str:
        if surplus < 0:
            return f"Until then, {-surplus:,} more GPUs are needed than are committed."
        fixed = "It cannot be resized, so" if contract.resizable is False else "Unless it can be resized,"
        exchange = " They can be exchanged for another type." if contract.exchangeable else ""
        cost = self._cost(contract, surplus, contract.end_ms)
        return f"{fixed} {surplus:,} GPUs too many are paid for until then{cost}.{exchange}"

    def _cost(self, contract: Contract, gpus: int, until_ms: int) -> str:
        if (price := contract.price_per_gpu_hour) is None:
            return ""
        return f", at {price * gpus * (until_ms - self.now_ms) / HOUR_MS:,.0f} {contract.currency}"

    def _day(self, at_ms: int) -> str:
        return to_datetime(at_ms, self.zone).date().isoformat()


def _renews_itself(contract: Contract) -> bool:
    """`at_end` is free text. A condition such as "if no notice is given" negates nothing."""
    text = _CONDITION.sub("", re.sub(r"[_-]", " ", (contract.at_end or "").lower()))
    return any(_RENEWS.search(part) and not _DOES_NOT.search(part) for part in re.split(r"[,;.]", text))


def _price(contract: Contract) -> float:
    return float(contract.price_per_gpu_hour or 0)
