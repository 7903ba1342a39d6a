"""From readings to efficiency, through the store."""

import secrets
import threading

import msgspec
import pytest

from gpupool.control.pool import Pool
from gpupool.control.telemetry import settler
from gpupool.control.telemetry.service import Telemetry
from gpupool.domain.errors import Unavailable
from gpupool.domain.units import DAY_MS, HOUR_MS
from gpupool.domain.wire.readings import GpuReading, NodeReading
from gpupool.store.store import Store
from tests.simulation.world import BEGINNING_MS, World, make_nodes
from tests.telemetry.rig import BUSY, IDLE, NO_DATA, MeasuredWorld


def test_a_jobs_efficiency_tells_busy_idle_and_unmeasured_apart():
    world = MeasuredWorld()
    world.job("train", work_s=3600)
    for doing, seconds in ((BUSY, 1800), (IDLE, 900), (NO_DATA, 900), (BUSY, 600)):
        world.doing["n0", 0] = doing
        world.measure(seconds, step_s=60)
    assert vars(world.efficiency("train")) == pytest.approx(
        {
            "gpu_hours": 1,
            "busy_gpu_hours": 0.5,
            "idle_gpu_hours": 0.25,
            "unmeasured_gpu_hours": 0.25,
            "busy_share": 2 / 3,
            "mean_utilization": 0.8 * 2 / 3,
            "mean_sm_activity": 0.5 * 2 / 3,
            "peak_memory_bytes": 2**33,
            "energy_kwh": 0.225,
            "metered_gpu_hours": 0.75,
            "virtual": False,
        }
    )


def test_virtual_gpus_have_no_readings_whatever_is_sent():
    world = World(make_nodes(1, 1))
    world.job("train")
    world.advance(5000)
    gpus = (GpuReading(uuid="n0/0", **BUSY),)
    reading = NodeReading(start_ms=BEGINNING_MS, end_ms=world.now_ms, source="nvml", gpus=gpus)
    for node in ("n0", "nowhere"):
        world.plane.telemetry.sink.take(node, [reading], False)
    world.advance(5000)
    world.plane.catch_up_books()
    efficiency = world.show("train").efficiency
    assert (efficiency.virtual, efficiency.busy_share, efficiency.energy_kwh) == (True, None, None)
    assert efficiency.unmeasured_gpu_hours == efficiency.gpu_hours == 10 / 3600


def test_readings_count_once_across_repeats_settling_and_restarts():
    world = MeasuredWorld()
    world.job("train")
    world.doing["n0", 0] = BUSY
    world.measure(10)
    backlog = world.buffer(90)
    for _ in range(3):
        world.restart()
        world.telemetry.sink.take("n0", backlog[:5], True)
        world.restart()
        world.telemetry.sink.take("n0", backlog[3:], False)
        assert world.efficiency("train").busy_gpu_hours == 100 / 3600


def test_what_could_not_be_saved_is_taken_when_it_is_sent_again(monkeypatch):
    def fail(deliveries):
        raise Unavailable("the disk is full")

    world = MeasuredWorld()
    world.job("train")
    readings = world.buffer(10)
    with monkeypatch.context() as patch:
        patch.setattr(world.store.readings, "save", fail)
        with pytest.raises(Unavailable):
            world.telemetry.sink.take("n0", readings, False)
    world.telemetry.sink.take("n0", readings, False)
    assert world.efficiency("train").idle_gpu_hours == 10 / 3600


def test_unknown_gpus_doubles_and_impossible_energy_are_left_out():
    world = MeasuredWorld()
    world.job("train")
    (reading,) = world.buffer(10)
    own = GpuReading(uuid="n0/0", utilization=1.0, energy_mj=2**52)
    gpus = (own, own, GpuReading(uuid="GPU-other", index=1, **BUSY))
    world.telemetry.sink.take("n0", [msgspec.structs.replace(reading, gpus=gpus)], False)
    efficiency = world.efficiency("train")
    assert (efficiency.busy_gpu_hours, efficiency.energy_kwh) == (10 / 3600, None)
    assert world.telemetry.warnings() == [
        "node n0: no reading of GPU 1: it is not among the GPUs that its node reads"
    ]


def test_nothing_is_settled_while_the_ledger_cannot_know_and_what_waits_is_capped(monkeypatch):
    monkeypatch.setattr(settler, "MAX_SAMPLES", 4)
    world = MeasuredWorld()
    world.pool.engine_problem = "the launcher does not answer"
    world.telemetry.sink.take("n0", world.buffer(100), False)
    assert world.telemetry.settler.keep_up() == [
        "6 old GPU readings were dropped: the ledger has yet to say whose they were"
    ]
    assert (world.count("samples"), world.count("activity")) == (4, 0)
    world.advance(2000)
    assert (world.telemetry.settler.keep_up(), world.count("samples")) == ([], 0)


def test_the_database_grows_by_a_row_a_day_for_each_run_and_node():
    world = MeasuredWorld(policy={"timezone": "Asia/Kathmandu"})
    world.job("train")
    world.doing["n0", 0] = BUSY
    rows = []
    for _ in range(8):
        world.telemetry.sink.take("n0", world.buffer(DAY_MS // 1000, step_s=600), False)
        world.advance(0)
        world.telemetry.settler.keep_up()
        rows.append(world.count("activity"))
        assert world.count("samples") <= 1
    assert max(rows) <= 2 * (4 * 96 + 8)
    assert rows[-3:] == [rows[-3], rows[-3] + 2, rows[-3] + 4]
    assert world.efficiency("train").busy_gpu_hours == 8 * 24
    second_day = [one for one in world.store.readings.activity(*[BEGINNING_MS + DAY_MS] * 2) if one.busy_ms]
    midnight_ms = BEGINNING_MS + DAY_MS - 23 * HOUR_MS // 4
    assert [one[1:] for one in second_day] == [
        (midnight_ms, midnight_ms + DAY_MS, *[DAY_MS] * 3, 400 * DAY_MS)
    ]


@pytest.mark.parametrize(("nodes", "unwatched_s"), [(16, 1), (48, 3), (200, 10)])
def test_large_pools_send_less_often_unless_somebody_watches(nodes, unwatched_s):
    world = MeasuredWorld(nodes=nodes, gpus=1)
    assert world.telemetry.sink.take("n0", [], False) == unwatched_s
    world.gpus()
    assert world.telemetry.sink.take("n0", [], False) == 1
    world.advance(20_000)
    assert world.telemetry.sink.take("n0", [], False) == unwatched_s


def test_many_threads_lose_nothing_and_count_nothing_twice(tmp_path):
    world, store = MeasuredWorld(nodes=8), Store(tmp_path / "pool.db")
    backlog = {node: world.buffer(50, node) for node in world.pool.nodes}
    pool = Pool(store, lambda: world.now_ms, secrets.token_hex)
    pool.nodes = world.pool.nodes
    sink = Telemetry(pool, lambda: None).sink

    def send(node):
        for reading in backlog[node]:
            sink.take(node, [reading], True)

    threads = [threading.Thread(target=send, args=(node,)) for node in [*backlog] * 3]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(store.readings.unsettled(world.now_ms)[0]) == 8 * 5
    store.close()
