"""How much of each commitment to renew, as far as its terms allow."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from gpupool.domain.instants import to_datetime
from gpupool.domain.plan_views import Renewal
from gpupool.domain.units import DAY_MS, HOUR_MS, count_of
from gpupool.ledger.contracts import Contract

_RENEWS = re.compile(r"renew|roll|extend|evergreen", re.IGNORECASE)
_DOES_NOT = re.compile(r"\b(no|not|non|never|manual\w*|option\w*|may)\b|n't|renewable", re.IGNORECASE)


@dataclass(frozen=True)
class Adviser:
    needed_gpus: int
    node_gpus: int
    now_ms: int
    zone: tzinfo

    def renewals(self, contracts: Sequence[Contract]) -> list[Renewal]:
        """As each ends, it is renewed for what the others then leave uncovered."""
        coming = sorted((one for one in contracts if one.end_ms > self.now_ms), key=self._order)
        surplus = sum(one.gpus for one in coming if one.start_ms <= self.now_ms) - self.needed_gpus
        renewals, renewed = [], 0
        for at, contract in enumerate(coming):
            others = renewed + sum(one.gpus for one in coming[at + 1 :] if one.start_ms <= contract.end_ms)
            wanted = -(-max(0, self.needed_gpus - others) // self.node_gpus) * self.node_gpus
            gpus = contract.gpus if self._is_locked(contract) else wanted
            sentences = list(self._at_its_end(contract, wanted, others))
            if contract.start_ms <= self.now_ms and surplus:
                change = min(surplus, contract.gpus)
                sentences.append(self._until_then(contract, change, coming))
                surplus -= change if contract.resizable or (change > 0 and not _any_resizable(coming)) else 0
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
                    advice=" ".join(filter(None, sentences)),
                )
            )
        return renewals

    def _order(self, contract: Contract) -> tuple[int, bool, float, str]:
        """Of those that end together, the dearest is cut first."""
        return (
            contract.end_ms,
            not self._is_locked(contract),
            -float(contract.price_per_gpu_hour or 0),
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

    def _until_then(self, contract: Contract, surplus: int, all_of_them: Sequence[Contract]) -> str:
        if contract.resizable and surplus < 0:
            return f"It can be resized, and {-surplus:,} more GPUs are needed already."
        price = contract.price_per_gpu_hour
        cost = None if price is None else price * surplus * (contract.end_ms - self.now_ms) / HOUR_MS
        amount = "" if cost is None else f", at {cost:,.0f} {contract.currency}"
        if contract.resizable:
            return f"It can be resized now, which saves paying for {surplus:,} GPUs until then{amount}."
        if _any_resizable(all_of_them):
            return ""
        if surplus < 0:
            return f"Until then, {-surplus:,} more GPUs are needed than are committed."
        fixed = "It cannot be resized, so" if contract.resizable is False else "Unless it can be resized,"
        exchange = " They can be exchanged for another type." if contract.exchangeable else ""
        return f"{fixed} {surplus:,} GPUs too many are paid for until then{amount}.{exchange}"

    def _day(self, at_ms: int) -> str:
        return to_datetime(at_ms, self.zone).date().isoformat()


def _renews_itself(contract: Contract) -> bool:
    return bool(_RENEWS.search(contract.at_end or "")) and not _DOES_NOT.search(contract.at_end or "")


def _any_resizable(contracts: Sequence[Contract]) -> bool:
    return any(contract.resizable for contract in contracts)
