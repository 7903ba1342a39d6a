"""Promise 2 on Kubernetes, which keeps no history: others' pods are billed once, for what the pool saw."""

from collections import defaultdict

from gpupool.control.loop import MARK_EVERY_MS
from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.ledger.record.facts import NodeFact, RunFact, subject_of
from tests.simulation.accountant import Accountant

_NOTICED_WITHIN_MS = MINUTE_MS
"""Late answers and failed cycles come to no more, and a long outage is far longer."""


class PodAccountant(Accountant):
    def __init__(self, world, seen):
        super().__init__(world, seen)
        self.watch = None
        self.blind_spells = []
        self._billed_ms = {}

    def check(self, suspects):
        spans = defaultdict(list)
        pods = self._world.engine.all_pods
        for span in self._world.store.spans_of([subject_of(RunFact, one.id) for one in pods]):
            spans[span.subject].append(span)
        for pod in pods:
            self._check_pod(pod, spans[subject_of(RunFact, pod.id)])
        return super().check(suspects)

    def _check_pod(self, pod, spans):
        looks_ms, doubt_ms = self.watch.looks_ms[pod.id], self._world.doubt_ms()
        assert len(spans) <= 1, f"{pod.name} is in the ledger twice: {spans}"
        must_be_billed = (
            looks_ms and looks_ms[-1] - looks_ms[0] > MARK_EVERY_MS + _NOTICED_WITHIN_MS + doubt_ms
        )
        assert spans or not must_be_billed, f"{pod.name} is not in the ledger"
        self._seen["pod never seen"] += pod.node is not None and not spans
        for _, start_ms, end_ms, fact in spans:
            assert (len(fact.gpu_ids), fact.project) == (pod.gpus, pod.namespace), f"{pod.name} is {fact}"
            assert end_ms is not None, f"{pod.name} has gone, and is still billed"
            assert start_ms >= pod.bound_ms - doubt_ms, f"{pod.name} is billed before its start"
            assert end_ms <= pod.ended_ms + _NOTICED_WITHIN_MS + doubt_ms, (
                f"{pod.name} is billed after its end"
            )
            assert start_ms <= pod.bound_ms + _NOTICED_WITHIN_MS + doubt_ms, f"{pod.name} is billed too late"
            assert end_ms >= max(looks_ms, default=0) - MARK_EVERY_MS - doubt_ms, f"{pod.name} is let off"
            self._billed_ms[pod.title] = pod.gpus * (end_ms - start_ms)
            self._seen["pod billed"] += 1

    def _is_true(self, breach, suspects):
        return any(
            breach.startswith(f"with {pod.title}, {pod.node} ran more than fits beside guarantee")
            for pod in self.watch.intruders
        )

    def _on_the_machine(self):
        truth_ms, doubt_ms = super()._on_the_machine()
        truth_ms.update(self._billed_ms)
        return truth_ms, doubt_ms

    def _check_buckets(self, hours):
        world = self._world
        names = [subject_of(NodeFact, name) for name in world.engine.nodes]
        watched = [one for one in world.store.spans_of(names) if one.fact.condition != "unknown"]
        doubt_ms = world.doubt_ms() + SECOND_MS
        for first_ms, last_ms in self.blind_spells:
            for one in watched:
                known_ms = min(one.end_ms or last_ms, last_ms) - max(one.start_ms, first_ms)
                assert known_ms <= doubt_ms, "unobserved hours are called known"
        gpus = {name: len(node.gpu_ids) for name, node in world.engine.nodes.items()}
        # The time since the last mark is lost with each watch.
        blind_ms = sum(ms + MARK_EVERY_MS + _NOTICED_WITHIN_MS + doubt_ms for ms in world.engine.gaps_ms)
        assert hours["unknown"] <= sum(gpus.values()) * blind_ms / HOUR_MS, (
            "hours that were observed are called unknown"
        )
        counted_ms = (hours["total"] - hours["unprovisioned"]) * HOUR_MS
        length_ms = world.clock() - world.began_ms
        constant = sum(count for name, count in gpus.items() if name not in world.engine.ever_deleted)
        assert counted_ms >= constant * length_ms - 1, "hours are missing"
        # A pod on a guarantee's node is counted beside its standby, and `verify` says so.
        intruded_ms = sum(self._billed_ms.get(pod.title, 0) for pod in self.watch.intruders)
        assert counted_ms <= sum(gpus.values()) * length_ms + intruded_ms + 1, "hours are counted twice"
