"""The energy of each interval, from a counter that can restart, be missing, or move only now and then."""

MOST_W = 100_000


def within(value: float | None, most: float, per: float = 1) -> float | None:
    """A figure outside its range is a driver's way to say that it has none."""
    return value / per if value is not None and 0 <= value <= most else None


def _mean_w(before_mj: float | None, after_mj: float | None, elapsed_s: float) -> float | None:
    if before_mj is None or after_mj is None or elapsed_s <= 0:
        return None
    return within((after_mj - before_mj) / 1000 / elapsed_s, MOST_W)


class Counter:
    """One that is up to date whenever it is read."""

    def __init__(self) -> None:
        self._counted_mj: float | None = None
        self._read_s: float | None = None

    def taken_mj(self, counted_mj: float | None, power_w: float | None, now_s: float) -> int | None:
        """Since the last call. Where the counter cannot tell, power times time."""
        read_s, self._read_s = self._read_s, now_s
        if read_s is None:
            self._advance(counted_mj, now_s, 0)
            return None
        mean_w = self._advance(counted_mj, now_s, now_s - read_s)
        watts = power_w if mean_w is None else mean_w
        return None if watts is None else round(watts * 1000 * (now_s - read_s))

    def _advance(self, counted_mj: float | None, now_s: float, elapsed_s: float) -> float | None:
        """The mean power that the counter shows."""
        before_mj, self._counted_mj = self._counted_mj, counted_mj
        return _mean_w(before_mj, counted_mj, elapsed_s)


class RefreshedCounter(Counter):
    """An exporter's. Its last step is spread over the time until the next, and so lags like the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._stepped_s: float | None = None
        self._last_step_w: float | None = None

    def _advance(self, counted_mj: float | None, now_s: float, elapsed_s: float) -> float | None:
        before_mj, self._counted_mj = self._counted_mj, counted_mj
        if before_mj is None or counted_mj is None:
            # It is not known how old the first value is.
            self._stepped_s = self._last_step_w = None
        elif counted_mj != before_mj:
            step_s = 0 if self._stepped_s is None else now_s - self._stepped_s
            self._stepped_s, self._last_step_w = now_s, _mean_w(before_mj, counted_mj, step_s)
        return self._last_step_w
