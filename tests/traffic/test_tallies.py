"""Each tally is stored once, and folding it changes no sum."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.instants import to_ms
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from gpupool.domain.wire.traffic import TallyBatch
from gpupool.ledger.measures.tallies import QUARTER_MS, Channel, Counts, by_channel
from gpupool.ledger.periods import Period
from gpupool.store.store import Store
from gpupool.store.tallies import Counted
from tests.simulation.world import BEGINNING_MS, make_nodes
from tests.traffic.rig import ServedWorld

CHANNELS = [Channel(key, "p", endpoint) for key in ("k-1", "k-2") for endpoint in ("a", "b")]
ALL_TIME = Period(0, 100 * DAY_MS)


@pytest.fixture
def world():
    world = ServedWorld(make_nodes(1, 4))
    world.key()
    world.advance(HOUR_MS)
    return world


def requests(world):
    return [(row.id, row.endpoint, row.requests) for row in world.usage().keys]


def test_a_batch_counts_once_also_after_a_restart_and_each_spool_by_itself(world):
    def send(spool, serial, count):
        world.traffic.take_tallies(TallyBatch(spool, serial, (world.tally(count),)))

    for batch in (("a", 0, 1), ("a", 0, 1), ("b", 0, 10), ("a", 1, 100)):
        send(*batch)
    world.restart()
    for batch in (("a", 0, 1), ("a", 1, 100), ("b", 1, 1000)):
        send(*batch)
    assert requests(world) == [("k-1", "chat", 1111)]
    assert world.traffic.key_usage()["k-1"].requests == 1111


def test_a_key_has_its_totals_over_all_endpoints_and_its_last_use(world):
    world.key("k-wide", endpoint=None)
    world.advance(HOUR_MS)
    world.send(world.tally(3, "k-wide", errors=1, estimated=2, input_tokens=30, output_tokens=7))
    world.send(world.tally(1, "k-wide", "embed", at_ms=world.now_ms - MINUTE_MS, input_tokens=5))
    ((key_id, used),) = world.traffic.key_usage().items()
    assert (key_id, used.requests, used.errors, used.estimated_requests) == ("k-wide", 4, 1, 2)
    assert (used.input_tokens, used.output_tokens, to_ms(used.last_used_at)) == (35, 7, world.now_ms - 1)
    assert requests(world) == [("k-wide", "chat", 3), ("k-wide", "embed", 1)]


UNTRUE = {
    "an unknown key": {"key_id": "k-9"},
    "another endpoint": {"endpoint": "other"},
    "another project": {"project": "other"},
    "no name": {"key_id": "k-wide", "endpoint": "a\nb"},
    "below 0": {"output_tokens": -1},
    "more errors than requests": {"errors": 2},
    "absurd tokens": {"input_tokens": 2**62},
    "absurd requests": {"requests": 2**70},
}


@pytest.mark.parametrize("case", UNTRUE)
def test_a_tally_that_cannot_be_true_is_left_out_and_holds_up_no_other(world, case):
    world.key("k-wide", endpoint=None)
    world.send(world.tally(**UNTRUE[case]), world.tally(5))
    assert requests(world) == [("k-1", "chat", 5)]
    (warning,) = world.traffic.warnings()
    assert warning.startswith("usage leaves out some requests")
    world.advance(DAY_MS)
    assert world.traffic.warnings() == []


@pytest.mark.parametrize(("spool", "serial"), [("", 1), ("s" * 201, 1), ("s", -1), ("s", 2**63)])
def test_a_batch_that_cannot_be_told_from_others_is_refused(world, spool, serial):
    with pytest.raises(InvalidInput):
        world.traffic.take_tallies(TallyBatch(spool, serial, (world.tally(),)))


def test_a_gateways_wrong_clock_loses_no_request(world):
    world.send(world.tally(1, at_ms=-(2**70)), world.tally(10, at_ms=world.now_ms + 400 * DAY_MS))
    world.advance(1)
    assert requests(world) == [("k-1", "chat", 11)]


def test_minutes_are_kept_for_a_day_and_then_count_with_their_quarter_hour(world):
    def split():
        parts = world.usage(end="2026-01-01T00:20"), world.usage(start="2026-01-01T00:20")
        return [sum(row.requests for row in part.keys) for part in parts]

    minutes = {16: 1, 21: 10, 30: 100}
    world.send(*(world.tally(count, at_ms=BEGINNING_MS + one * MINUTE_MS) for one, count in minutes.items()))
    world.advance(23 * HOUR_MS)
    world.traffic.tidy()
    assert split() == [1, 110]
    world.advance(HOUR_MS)
    world.traffic.tidy()
    assert split() == [11, 100]


def random_counts(dice, number):
    moments = (dice.randrange(4 * DAY_MS) // 600_000 * 600_000 + dice.randrange(3) for _ in range(number))
    return [
        Counted(dice.choice(CHANNELS), at_ms, at_ms, Counts(2, 1, 0, dice.randrange(9999), 7))
        for at_ms in moments
    ]


@pytest.mark.parametrize("seed", range(3))
def test_any_split_sums_to_the_whole_and_quarter_hours_stay_exact_through_folds_and_late_tallies(seed):
    dice, store, sent = random.Random(seed), Store(None).tallies, []
    for serial in range(6):
        sent += (batch := random_counts(dice, 150))
        store.add("spool", serial, batch)
        for _ in range(dice.randrange(4)):
            store.fold(3 * DAY_MS, 70)
        edges = [0, *sorted(dice.choice(sent).first_ms + dice.randrange(2) for _ in range(4)), 5 * DAY_MS]
        parts = (store.counted_in(Period(*pair)) for pair in pairwise(edges))
        whole = by_channel((one.channel, one.counts) for one in sent)
        assert by_channel(pair for part in parts for pair in part.items()) == whole
        for grain_ms in (QUARTER_MS, DAY_MS):
            start_ms, end_ms = sorted(dice.randrange(5 * DAY_MS) // grain_ms * grain_ms for _ in range(2))
            within = ((one.channel, one.counts) for one in sent if start_ms <= one.first_ms < end_ms)
            assert store.counted_in(Period(start_ms, end_ms)) == by_channel(within)
    while store.fold(5 * DAY_MS, 500):
        pass
    assert (store.everything()[0], store.counted_in(ALL_TIME)) == (4 * len(CHANNELS), whole)


def test_gateways_that_repeat_themselves_beside_a_fold_lose_and_double_nothing(tmp_path):
    database = Store(tmp_path / "pool.db")
    store, batches = database.tallies, [random_counts(random.Random(seed), 30) for seed in range(8)]

    def send(spool):
        for serial, batch in enumerate(batches):
            store.add(spool, serial, batch)
            store.fold(5 * DAY_MS, 20)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(send, "abab"))
    sent = ((one.channel, one.counts) for batch in 2 * batches for one in batch)
    assert store.counted_in(ALL_TIME) == by_channel(sent)
    database.close()


def test_a_batch_that_could_not_be_stored_is_taken_when_it_comes_again(tmp_path):
    database, batch = Store(tmp_path / "pool.db"), [Counted(CHANNELS[0], 0, 0, Counts(1))]
    other = sqlite3.connect(tmp_path / "pool.db", isolation_level=None)
    other.execute("ALTER TABLE key_totals RENAME TO away")
    with pytest.raises(Unavailable):
        database.tallies.add("spool", 1, batch)
    other.execute("ALTER TABLE away RENAME TO key_totals")
    other.close()
    assert database.tallies.add("spool", 1, batch)
    assert database.tallies.counted_in(ALL_TIME) == {CHANNELS[0]: Counts(1)}
    database.close()
