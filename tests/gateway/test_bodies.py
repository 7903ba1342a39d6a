"""Who makes way when the budget for request bodies is spent."""

from types import SimpleNamespace

import pytest

from gpupool.gateway import limits
from gpupool.gateway.clients.bodies import BodyBudget, HeldBody
from gpupool.gateway.clients.request import Request
from gpupool.gateway.refusals import Refusal


@pytest.fixture
def budget(monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 64)
    monkeypatch.setattr(limits, "MAX_HELD_BYTES_PER_ENDPOINT", 48)
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 32)
    return BodyBudget()


def receive(body, size_bytes):
    request = Request()
    request.early_body = bytes(size_bytes)
    body.take_early_part(request)
    return body


def at_replica(budget, account, unsent_bytes=0):
    body = receive(HeldBody(budget, account), 16)
    body.offer_up(SimpleNamespace(get_write_buffer_size=lambda: unsent_bytes))
    return body


@pytest.mark.parametrize(("more_bytes", "status"), [(1, 429), (9, 413)])
def test_a_refused_upload_gives_its_room_to_the_next_at_once(budget, more_bytes, status):
    refused, other = (receive(HeldBody(budget, "chat"), 24) for _ in range(2))
    with pytest.raises(Refusal) as refusal:
        receive(refused, more_bytes)
    assert refusal.value.status == status
    assert len(receive(other, 8).data) == 32


@pytest.mark.parametrize(
    ("account", "size_bytes", "dropped"), [("a", 1, [2]), ("a", 17, [2, 3]), ("b", 1, [0]), ("c", 17, [0, 2])]
)
def test_the_oldest_bodies_that_were_sent_and_that_help_make_way(budget, account, size_bytes, dropped):
    held = [at_replica(budget, "b"), at_replica(budget, "a", unsent_bytes=1)]
    held += [at_replica(budget, "a") for _ in range(2)]
    receive(HeldBody(budget, account), size_bytes)
    assert [index for index, body in enumerate(held) if body.is_dropped and not body.data] == dropped


def test_no_body_is_dropped_in_vain_or_for_a_mere_length(budget):
    waiting_again, sent = [at_replica(budget, "a") for _ in range(2)], at_replica(budget, "a")
    for body in waiting_again:
        body.keep()
    stated = Request()
    stated.content_length = 16
    HeldBody(budget, "a").take_early_part(stated)
    with pytest.raises(Refusal):
        receive(HeldBody(budget, "a"), 17)
    assert not any(body.is_dropped for body in [*waiting_again, sent])
