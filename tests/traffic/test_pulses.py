"""Gateways' pulses, as `show` and /metrics give them."""

import math

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gpupool.control.telemetry.metrics import exposition
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.domain.views.traffic import TrafficInfo
from gpupool.domain.wire.traffic import Pulse, Timings
from gpupool.reports.traffic import traffic_facts
from tests.simulation.world import ADMIN, make_nodes
from tests.traffic.rig import ServedWorld, timings


class Watched(ServedWorld):
    def __init__(self):
        super().__init__(make_nodes(1, 4))
        self.advance(HOUR_MS)
        self.id = self.endpoint("chat", replicas=2).id
        self.advance(MINUTE_MS)

    def pulse(self, gateway="a", **fields):
        self.traffic.take_pulses(gateway, {self.id: Pulse(**fields)})

    @property
    def info(self):
        return self.traffic.info(self.id)

    def scrape(self):
        """By name, and the values of the labels beyond project and endpoint."""
        text = exposition(self.pool, self.plane.telemetry, self.traffic).decode()
        found = {}
        for one in (one for family in text_string_to_metric_families(text) for one in family.samples):
            if one.name.startswith("gpupool_endpoint_"):
                assert (one.labels.pop("project"), one.labels.pop("endpoint")) == ("default", "chat")
                found[" ".join([one.name.removeprefix("gpupool_endpoint_"), *one.labels.values()])] = (
                    one.value
                )
        return found


@pytest.fixture
def world():
    return Watched()


def test_nothing_is_known_until_a_gateway_is_connected(world):
    world.traffic.has_gateway = lambda: False
    assert (world.info, world.scrape()) == (TrafficInfo(), {"replicas": 2, "ready_replicas": 2})
    assert traffic_facts(world.info) == [("traffic", "unknown: no gateway is connected")]
    world.traffic.has_gateway = lambda: True
    assert world.scrape()["requests_total 5xx"] == 0
    info = world.info
    assert (info.requests_per_s, info.queued, info.error_share, info.latency) == (0, 0, None, None)
    assert dict(traffic_facts(info)) == {
        "queue": "0 waiting, 0 in flight",
        "requests": "none ended in the last 60 s",
    }


def test_gateways_add_up_and_errors_are_apart_from_refusals(world):
    world.pulse("a", statuses={200: 100, 429: 6, 499: 2}, input_tokens=600, in_flight=9, queued=9)
    world.pulse("a", statuses={502: 2}, retries=4, in_flight=3, latency=timings(2000, 2000))
    world.pulse(
        "b", statuses={200: 9, 500: 1}, output_tokens=120, in_flight=4, queued=1, queue_wait=timings(0)
    )
    info = world.info
    assert (info.window_s, info.requests_per_s, info.errors_per_s) == (60, 2, 0.05)
    assert (info.error_share, info.refused_share) == (0.025, 0.05)
    assert dict(traffic_facts(info)) == {
        "queue": "1 waiting, 7 in flight",
        "requests": "2/s, 120 requests in the last 60 s",
        "errors": "2.5%, 3 of 120; 6 refused; 2 left by the client; 4 retries",
        "tokens": "10/s in, 2/s out",
        "queue wait": "p50 <1 ms, p90 <1 ms, p99 <1 ms",
        "first token": "unknown",
        "latency": "p50 2.05 s, p90 2.05 s, p99 2.05 s",
    }
    world.traffic.take_pulses("b", {})
    assert (world.info.in_flight, world.info.queued, world.info.requests) == (3, 0, 120)


def test_without_a_gateway_the_queue_is_unknown_and_the_past_is_not(world):
    world.pulse(statuses={200: 1})
    world.traffic.has_gateway = lambda: False
    assert (world.info.in_flight, world.info.queued, world.info.requests) == (None, None, 1)
    assert dict(traffic_facts(world.info))["queue"] == "unknown: no gateway is connected"
    assert ("queued_requests" in world.scrape(), world.scrape()["requests_total 2xx"]) == (False, 1)


def test_a_percentile_is_at_most_9_percent_above_the_true_one(world):
    world.pulse("a", first_token=timings(*range(1, 1001, 2)))
    world.pulse("b", first_token=timings(*range(2, 1001, 2)))
    got = world.info.first_token
    assert (got.count, got.mean_s) == (1000, 0.5005)
    for found, true in ((got.p50_s, 0.5), (got.p90_s, 0.9), (got.p95_s, 0.95), (got.p99_s, 0.99)):
        assert true <= found <= true * 1.091


def test_the_window_moves_on_and_the_counters_do_not(world):
    for _ in range(900):
        world.now_ms += 1000
        world.pulse(statuses={200: 3}, latency=timings(5))
    assert 295 <= world.info.window_s <= 300
    assert world.info.requests_per_s == pytest.approx(3, rel=0.005)
    assert len(world.traffic.meter._sums[world.id].slices) == 60
    world.now_ms += 5 * MINUTE_MS
    assert (world.info.requests, world.info.latency, world.scrape()["requests_total 2xx"]) == (0, None, 2700)


def test_the_window_begins_with_the_control_plane(world):
    world.restart()
    world.now_ms += 10_000
    world.pulse(statuses={200: 20})
    assert (world.info.window_s, world.info.requests_per_s) == (10, 2)


def test_nothing_is_kept_of_ended_endpoints_or_unknown_ids(world):
    world.pulse(statuses={200: 1})
    world.plane.stop_all(ADMIN)
    world.advance(10 * MINUTE_MS)
    world.traffic.take_pulses("a", {world.id: Pulse(in_flight=1), "e-other": Pulse(in_flight=1)})
    world.traffic.tidy()
    assert (world.info, world.scrape()) == (TrafficInfo(), {})
    assert (world.traffic.meter._sums, world.traffic.meter._open) == ({}, {})


@pytest.mark.parametrize(
    "fields",
    [
        {"statuses": {200: -1}},
        {"statuses": {7: 1}},
        {"queued": 10**400},
        {"latency": Timings({-1: 1})},
        {"latency": Timings({1: 1}, math.nan)},
    ],
)
def test_a_pulse_that_cannot_be_true_is_ignored(world, fields):
    world.pulse(retries=1, **fields)
    assert world.info.retries == 0


def test_an_endpoints_series_are_the_same_whatever_it_answers(world):
    world.pulse()
    quiet = world.scrape()
    slow = Timings(dict.fromkeys(range(10_000), 1), 1.0)
    world.pulse(
        statuses=dict.fromkeys(range(200, 600), 1), latency=slow, output_tokens=7, retries=3, queued=5
    )
    busy = world.scrape()
    assert (busy.keys(), len(busy)) == (quiet.keys(), 84)
    statuses = {name.split()[1]: count for name, count in busy.items() if name.startswith("requests_total")}
    assert statuses == {"2xx": 100, "3xx": 100, "4xx": 98, "429": 1, "499": 1, "5xx": 98, "502": 1, "503": 1}
    assert (busy["tokens_total output"], busy["retries_total"], busy["queued_requests"]) == (7, 3, 5)
    assert (busy["latency_seconds_count"], world.info.latency.p99_s < 2 * 86_400) == (10_000, True)


def test_a_histograms_bucket_has_exactly_the_durations_up_to_its_bound(world):
    durations_ms = (0.2, 1, 1.01, 63, 64, 64.01, 1024, 524_288, 524_289)
    world.pulse(latency=timings(*durations_ms))
    found = world.scrape()
    buckets = {name.split()[1]: count for name, count in found.items() if "latency_seconds_bucket" in name}
    assert buckets == {bound: sum(one / 1000 <= float(bound) for one in durations_ms) for bound in buckets}
    assert (len(buckets), found["latency_seconds_sum"]) == (21, pytest.approx(sum(durations_ms) / 1000))
