"""Readings that wait: how they are merged, bounded and handed over."""

import random
import threading
from contextlib import closing
from functools import partial

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupool.agent.telemetry import buffer, courier
from gpupool.agent.telemetry.buffer import Buffer
from gpupool.agent.telemetry.courier import Courier
from gpupool.agent.telemetry.merging import LONGEST_MS, merged
from gpupool.api.agent_app import MAX_DELIVERY_BYTES
from gpupool.domain.errors import Unavailable
from gpupool.domain.wire.agent_messages import ReadingDelivery
from gpupool.domain.wire.readings import MAX_PROCESSES, GpuProcess, GpuReading, NodeReading
from gpupool.ledger.measures.samples import is_busy
from tests.agent.rig import Sink
from tests.support.waiting import eventually


def second(number, length_s=1, gpus=1, **figures):
    readings = tuple(GpuReading(uuid=f"GPU-{n}", **figures) for n in range(gpus))
    return NodeReading(
        start_ms=1000 * number, end_ms=1000 * (number + length_s), source="nvml", gpus=readings
    )


def everything(own):
    own.seal()
    return [reading for path in own.sealed() for reading in buffer.read(path)]


def test_neighbours_merge_by_time():
    small, large = (GpuProcess(pid=7, memory_bytes=size) for size in (1, 9))
    first = second(0, utilization=0.2, energy_mj=5, memory_used_bytes=9, processes=(large,))
    last = second(1, 3, utilization=1.0, energy_mj=7, memory_used_bytes=1, processes=(small,))
    whole = second(0, 4, utilization=0.8, energy_mj=12, memory_used_bytes=9, processes=(large,))
    assert merged([first, last]) == [whole]
    assert [one.end_ms for one in merged(map(second, range(25)))] == [10_000, 20_000, 25_000]


@pytest.mark.parametrize(
    "other",
    [
        second(2, utilization=0.5, processes=()),
        second(1, utilization=0.0, processes=()),
        second(1, processes=()),
        second(1, utilization=0.5),
        second(1, utilization=0.5, processes=(GpuProcess(pid=1),)),
        NodeReading(start_ms=1000, end_ms=2000, source="nvml", problem="hangs"),
    ],
    ids=["a gap", "idle", "unknown", "unknown processes", "another process", "a problem"],
)
def test_nothing_merges_across_a_change(other):
    readings = [second(0, utilization=0.5, processes=()), other]
    assert merged(readings) == readings


shares = st.sampled_from([None, 0.0, 0.009, 0.01, 0.04, 0.05, 1.0])


@given(
    st.lists(st.tuples(shares, shares, st.none() | st.integers(0, 10**6), st.integers(1, 12)), max_size=12)
)
def test_merging_keeps_busy_time_and_energy(stretches):
    figures = [one[:3] for one in stretches for _ in range(one[3])]
    readings = [second(n, utilization=u, sm_activity=s, energy_mj=e) for n, (u, s, e) in enumerate(figures)]

    def totals(readings):
        by_state = dict.fromkeys((None, False, True), 0)
        for one in readings:
            by_state[is_busy(one.gpus[0].utilization, one.gpus[0].sm_activity)] += one.end_ms - one.start_ms
        return by_state, sum(one.gpus[0].energy_mj or 0 for one in readings)

    assert totals(merged(readings)) == totals(readings)
    assert all(one.end_ms - one.start_ms <= LONGEST_MS for one in merged(readings))


def test_a_write_torn_at_any_byte_costs_only_its_own_sample(tmp_path):
    fresh = tmp_path / buffer.FRESH
    own = Buffer(tmp_path)
    own.append(second(0))
    whole = fresh.stat().st_size
    own.append(second(2))
    written = fresh.read_bytes()
    for size in range(whole, len(written) - 4):
        for tail in (b"", bytes(100)):
            fresh.write_bytes(written[:size] + tail)
            restarted = Buffer(tmp_path)
            restarted.append(second(4))
            assert everything(restarted) == [second(0), second(4)]
            for path in restarted.sealed():
                path.unlink()


@pytest.mark.parametrize(("limit", "value"), [("MOST_FILES", 2), ("MOST_BYTES", 500)])
def test_a_full_buffer_drops_the_oldest_and_says_so(tmp_path, monkeypatch, caplog, limit, value):
    monkeypatch.setattr(buffer, limit, value)
    own = Buffer(tmp_path)
    for number in range(600):
        own.append(second(number))
    kept = everything(own)
    assert (kept[0].start_ms > 0, kept[-1].end_ms) == (True, 600_000)
    assert sum(one.end_ms - one.start_ms for one in kept) == 600_000 - kept[0].start_ms
    assert caplog.text.count("oldest GPU readings are being dropped") == 1


def test_a_day_of_eight_restless_gpus_fits(tmp_path):
    own, chance = Buffer(tmp_path), random.Random(1)

    def gpu(n):
        processes = tuple(
            GpuProcess(pid=chance.getrandbits(22), memory_bytes=chance.getrandbits(34), run_id=f"run-{n}-{p}")
            for p in range(8)
        )
        figures = {name: chance.random() for name in ("utilization", "sm_activity", "power_w")}
        return GpuReading(
            uuid=f"GPU-{n:036}", energy_mj=chance.getrandbits(19), processes=processes, **figures
        )

    for number in range(60):
        own.append(msgspec.structs.replace(second(number), gpus=tuple(map(gpu, range(8)))))
    assert len(everything(own)) == 60
    assert 24 * 60 * sum(path.stat().st_size for path in own.sealed()) < buffer.MOST_BYTES


def test_a_lost_answer_brings_the_very_same_readings_again(tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "_RETRY_S", 0.01)
    own, offers, is_heard = Buffer(tmp_path), [], threading.Event()
    for number in range(3):
        own.append(second(number))

    def take(readings, has_more):
        offers.append(readings)
        if not is_heard.is_set():
            raise Unavailable("it ended the connection")
        return 1

    with closing(Courier(tmp_path, take)):
        eventually(lambda: offers, "an offer")
        own.append(second(3))
        assert not own.is_empty()
        is_heard.set()
        eventually(own.is_empty, "the delivery")
    assert offers == [[second(0, 3)]] * (len(offers) - 1) + [[second(3)]]


def test_deliveries_come_as_seldom_as_the_sink_asks(tmp_path):
    own, sink = Buffer(tmp_path), Sink()
    sink.next_s = 10
    own.append(second(0))
    with closing(Courier(tmp_path, partial(sink.take, "n1"))):
        eventually(own.is_empty, "the first delivery")
        for number in (1, 2):
            own.append(second(number))
            threading.Event().wait(0.1)
    assert (sink.readings, everything(own)) == ([second(0)], [second(1, 2)])


def test_deliveries_fit_the_port(tmp_path):
    own, sink = Buffer(tmp_path), Sink()
    crowd = tuple(GpuProcess(pid=pid, name="x" * 255) for pid in range(MAX_PROCESSES))
    for number in range(0, 20, 2):
        own.append(second(number, gpus=16, processes=crowd))
    own.append(second(30, gpus=100, processes=crowd))
    with closing(Courier(tmp_path, partial(sink.take, "n1"))):
        eventually(own.is_empty, "the delivery")
    sizes = [len(msgspec.msgpack.encode(ReadingDelivery(tuple(one[1])))) for one in sink.deliveries]
    assert max(sizes) < MAX_DELIVERY_BYTES
    assert [has_more for _, _, has_more in sink.deliveries] == [True] * (len(sizes) - 1) + [False]
    assert [one.gpus[0].processes for one in sink.readings] == [crowd] * 10 + [None]
