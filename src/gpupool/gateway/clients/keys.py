"""A key in use, and its rate limits."""

import math
import time

from gpupool.domain.wire.routes import KeyRoute
from gpupool.gateway import refusals


class Bucket:
    """Holds one minute's allowance and refills evenly. It may be drawn below zero."""

    def __init__(self, per_minute: float, now_s: float) -> None:
        self._per_minute = per_minute
        # A gateway's share may be under one a minute, and must still let that one through.
        self._level = self._capacity = max(per_minute, 1.0)
        self._filled_s = now_s

    def change_rate(self, per_minute: float, now_s: float) -> None:
        self._fill(now_s)
        self._per_minute, self._capacity = per_minute, max(per_minute, 1.0)
        self._level = min(self._level, self._capacity)

    def wait_s(self, now_s: float) -> float:
        """Until it holds one again."""
        self._fill(now_s)
        return 0.0 if self._level >= 1 else (1 - self._level) * 60 / self._per_minute

    def take(self, amount: int, now_s: float) -> None:
        self._fill(now_s)
        self._level -= amount

    def _fill(self, now_s: float) -> None:
        self._level = min(self._level + (now_s - self._filled_s) * self._per_minute / 60, self._capacity)
        self._filled_s = now_s


class Key:
    """Lives across route updates, so that they neither refill its buckets nor lose its open requests."""

    def __init__(self, route: KeyRoute, gateways: int) -> None:
        self.is_revoked = False
        self._requests: Bucket | None = None
        self._tokens: Bucket | None = None
        self.update(route, gateways)

    def update(self, route: KeyRoute, gateways: int) -> None:
        self.route = route
        self.is_low = route.is_low_priority
        self._requests = _adjusted(self._requests, route.requests_per_minute, gateways)
        self._tokens = _adjusted(self._tokens, route.tokens_per_minute, gateways)

    def admit(self, now_s: float) -> None:
        """Take one request from its allowance, or raise the refusal and take nothing."""
        if self.is_revoked:
            raise refusals.bad_key()
        requests_wait_s = self._requests.wait_s(now_s) if self._requests else 0.0
        tokens_wait_s = self._tokens.wait_s(now_s) if self._tokens else 0.0
        if tokens_wait_s > requests_wait_s:
            raise refusals.rate_limited(f"{self.route.tokens_per_minute} tokens", math.ceil(tokens_wait_s))
        if requests_wait_s:
            allowance = f"{self.route.requests_per_minute} requests"
            raise refusals.rate_limited(allowance, math.ceil(requests_wait_s))
        if self._requests:
            self._requests.take(1, now_s)

    def charge(self, tokens: int, now_s: float) -> None:
        if self._tokens:
            self._tokens.take(tokens, now_s)


def _adjusted(bucket: Bucket | None, per_minute: int | None, gateways: int) -> Bucket | None:
    if not per_minute:
        return None
    if bucket is None:
        return Bucket(per_minute / gateways, time.monotonic())
    bucket.change_rate(per_minute / gateways, time.monotonic())
    return bucket
