"""How many replicas an endpoint should have: up at once, down slowly."""

from gpupool.domain.specs.endpoint import EndpointSpec


def needed_for(spec: EndpointSpec, load: int) -> int:
    # Below the target, a replica's limit would leave requests queued with nothing started for them.
    each = min(spec.target_concurrency, spec.concurrency_limit)
    return min(-(-load // each), spec.replicas.max)


class Autoscaler:
    """Wants the most replicas that the load needed at any moment of the last `scale_down_after`."""

    def __init__(self, replicas: int) -> None:
        # Starting from what runs means that a restart of the control plane never scales down early.
        self._needed = replicas
        self._last_needed_ms: dict[int, int] = {}

    def wanted(self, spec: EndpointSpec, load: int | None, now_ms: int) -> int:
        """`load` is the requests in flight and queued. While it is unknown, nothing scales down."""
        if load is None:
            self._needed = max([self._needed, *self._last_needed_ms])
            self._last_needed_ms = {}
        else:
            needed = needed_for(spec, load)
            self._last_needed_ms[self._needed] = now_ms
            self._needed = needed
            self._last_needed_ms = {
                replicas: at_ms
                for replicas, at_ms in self._last_needed_ms.items()
                if replicas > needed and at_ms + spec.scale_down_after_ms > now_ms
            }
        return min(max(spec.replicas.min, self._needed, *self._last_needed_ms), spec.replicas.max)

    def next_change_ms(self, spec: EndpointSpec) -> int | None:
        """When `wanted` falls, if the load stays as it is."""
        if not self._last_needed_ms:
            return None
        return self._last_needed_ms[max(self._last_needed_ms)] + spec.scale_down_after_ms
