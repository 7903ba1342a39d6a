"""The GPU time that a pool's outages cost. No moment is both downtime and work that was done again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gpupool.domain.units import MINUTE_MS
from gpupool.ledger.periods import Period, within
from gpupool.ledger.record.facts import RunFact, Span, clip
from gpupool.ledger.record.gpu_ids import is_placeholder, node_of, placeholder
from gpupool.ledger.record.lost_work import LostWork, lost_work
from gpupool.ledger.record.outages import Outage
from gpupool.ledger.reliability.fleet import Waste
from gpupool.ledger.reliability.prices import GpuPrices, Price
from gpupool.ledger.stretches import stretches

_NOTICED_WITHIN_MS = 15 * MINUTE_MS
"""A job may crash this long before its node is found to be the cause. Slurm by default takes about 9."""

_Held = tuple[int, int, Sequence[str]]


class WasteFinder:
    def __init__(
        self, nodes: Sequence[Span], outages: Iterable[Outage], prices: GpuPrices, period: Period
    ) -> None:
        self._prices, self._period = prices, period
        self._outages: dict[str, list[Outage]] = {}
        for outage in outages:
            self._outages.setdefault(outage.node, []).append(outage)
        named = [(one.subject.partition("/")[2], one) for one in sorted(nodes, key=lambda one: one.start_ms)]
        self._gpus = {name: span.fact.gpu_ids for name, span in named}
        self._homes = {gpu_id: name for name, span in named for gpu_id in span.fact.gpu_ids}

    def downtime(self, work: Sequence[Span]) -> Iterator[Waste]:
        """As the `down` bucket has it: a GPU on which a run is finishing is still in use."""
        held: defaultdict[str, list[_Held]] = defaultdict(list)
        troubled = {gpu_id for gpu_id, node in self._homes.items() if node in self._outages}
        troubled.update(map(placeholder, self._outages))
        nearby = (span for span in work if not troubled.isdisjoint(span.fact.gpu_ids))
        for first_ms, last_ms, span in clip(nearby, *self._period):
            if isinstance(span.fact, RunFact):
                for node, gpu_ids in self._by_node(span.fact.gpu_ids).items():
                    outages = self._outages.get(node, ())
                    if any(one.start_ms < last_ms and first_ms < (one.end_ms or last_ms) for one in outages):
                        held[node].append((first_ms, last_ms, gpu_ids))
        for node, outages in self._outages.items():
            yield from self._downtime_of(outages, held[node])

    def _downtime_of(self, outages: Sequence[Outage], held: Sequence[_Held]) -> Iterator[Waste]:
        spells = [
            (part, outage, spell.gpu_ids)
            for outage in outages
            for spell in outage.spells
            for part in within([Period(spell.start_ms, spell.end_ms)], self._period)
        ]
        amounts: defaultdict[Outage, Counter[Price | None]] = defaultdict(Counter)
        periods: list[tuple[int, int]] = [*(one[0] for one in spells), *(one[:2] for one in held)]
        for first_ms, last_ms, current in stretches(periods):
            if current[0] < len(spells):
                _, outage, gpu_ids = spells[current[0]]
                taken = [gpu for at in current if at >= len(spells) for gpu in held[at - len(spells)][2]]
                idle = sorted(set(gpu_ids) - set(taken))[sum(map(is_placeholder, taken)) :]
                amounts[outage].update(self._prices.gpu_ms(idle, first_ms, last_ms))
        return (Waste(outage, False, gpu_ms) for outage, gpu_ms in amounts.items())

    def work_done_again(self, work: Sequence[Span]) -> Iterator[tuple[LostWork, Waste]]:
        for lost in lost_work(work):
            parts = within([Period(lost.start_ms, lost.end_ms)], self._period)
            if parts and lost.loss.cause == "fault":
                by_node = self._by_node(lost.run.fact.gpu_ids if lost.run else ())
                seats = [gpu for node, gpu_ids in by_node.items() for gpu in self._seated(node, gpu_ids)]
                # Those of a run that is not on record have no price.
                seats = [*seats, *[placeholder("")] * lost.loss.gpus][: lost.loss.gpus]
                yield lost, Waste(self._culprit(lost, by_node), True, self._prices.gpu_ms(seats, *parts[0]))

    def _culprit(self, lost: LostWork, nodes: Iterable[str]) -> Outage | None:
        """Of the outages of a run's nodes at its end, the fault that began nearest to it."""
        suspects = (
            outage
            for node in nodes
            for outage in self._outages.get(node, ())
            if outage.start_ms <= lost.end_ms + _NOTICED_WITHIN_MS
            and (outage.end_ms is None or lost.end_ms <= outage.end_ms)
        )
        return min(suspects, key=lambda one: (one.is_planned, abs(one.start_ms - lost.end_ms)), default=None)

    def _by_node(self, gpu_ids: Iterable[str]) -> dict[str, list[str]]:
        found: defaultdict[str, list[str]] = defaultdict(list)
        for gpu_id in gpu_ids:
            found[self._homes.get(gpu_id) or node_of(gpu_id)].append(gpu_id)
        return found

    def _seated(self, node: str, gpu_ids: Sequence[str]) -> list[str]:
        """GPUs of which only the node is known are taken to be its first."""
        others = iter(sorted(set(self._gpus.get(node, ())) - set(gpu_ids)))
        return [next(others, gpu_id) if is_placeholder(gpu_id) else gpu_id for gpu_id in gpu_ids]
