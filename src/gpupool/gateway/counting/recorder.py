"""Adds each request that has ended to its key's tally and its endpoint's pulse, and sends the pulses."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

from gpupool.domain.wire.traffic import Pulse, Timings, low_load_id, step_of
from gpupool.gateway import limits
from gpupool.gateway.call import Call
from gpupool.gateway.counting.outbox import Outbox
from gpupool.gateway.links import messages
from gpupool.gateway.links.peers import Peers
from gpupool.gateway.load_meter import LoadMeter

PULSE_S = 1.0


class Recorder:
    def __init__(self, peers: Peers, outbox: Outbox, queued: Callable[[], Mapping[str, int]]) -> None:
        self.meter = LoadMeter(lambda loads: peers.send(messages.Loads(loads)))
        self.last_end_s = 0.0
        self._peers = peers
        self._outbox = outbox
        self._queued = queued
        self._pulses: defaultdict[str, Pulse] = defaultdict(Pulse)
        self._is_beating = False

    def refuse(self, endpoint_id: str, status: int) -> None:
        """For a request that was never admitted. It is no load, and in no tally."""
        statuses = self._pulses[endpoint_id].statuses
        statuses[status] = statuses.get(status, 0) + 1
        self._keep_beating()

    def begin(self, call: Call) -> None:
        self.meter.enter(low_load_id(call.endpoint.id) if call.key.is_low else call.endpoint.id)
        if not self._is_beating:
            self._keep_beating()

    def end(self, call: Call) -> None:
        endpoint = call.endpoint
        is_low = call.key.is_low
        self.meter.leave(low_load_id(endpoint.id) if is_low else endpoint.id)
        self.last_end_s = now_s = time.monotonic()
        status = call.final_status()
        input_tokens, output_tokens, is_estimated = call.tokens()
        charged = input_tokens + output_tokens
        if is_estimated and not input_tokens:
            # Or a caller that always leaves early would have its prompts read for nothing.
            charged += min(call.body_bytes // limits.BYTES_PER_TOKEN, limits.MAX_GUESSED_INPUT_TOKENS)
        call.key.charge(charged, now_s)

        tally = self._outbox.tally_for(
            call.key.route.id, endpoint.project, endpoint.name, int(time.time() * 1e3)
        )
        tally.requests += 1
        tally.errors += status >= 500
        tally.estimated += is_estimated
        tally.input_tokens += input_tokens
        tally.output_tokens += output_tokens

        pulse = self._pulses[endpoint.id]
        pulse.input_tokens += input_tokens
        pulse.output_tokens += output_tokens
        if not is_low or 200 <= status < 300:
            pulse.statuses[status] = pulse.statuses.get(status, 0) + 1
        if is_low:
            return  # That it waited long or gave way is no sign of trouble, and must set off no alert.
        pulse.retries += call.retries
        if call.queue_wait_s is not None:
            _note(pulse.queue_wait, call.queue_wait_s)
        if call.first_token_s is not None:
            _note(pulse.first_token, call.first_token_s)
        if 200 <= status < 300:
            _note(pulse.latency, now_s - call.admitted_s)

    def _keep_beating(self) -> None:
        if not self._is_beating:
            self._is_beating = True
            asyncio.get_running_loop().call_later(PULSE_S, self._beat)

    def _beat(self) -> None:
        self._is_beating = False
        pulses, self._pulses = self._pulses, defaultdict(Pulse)
        queued = self._queued()
        for load_id, load in self.meter.current.items():
            endpoint_id = load_id.removesuffix(low_load_id(""))
            pulse, waiting = pulses[endpoint_id], queued.get(load_id, 0)
            pulse.in_flight += load - waiting
            if load_id == endpoint_id:
                pulse.queued = waiting
        self._peers.send(messages.Pulses(dict(pulses)))
        if pulses:
            self._keep_beating()


def _note(timings: Timings, duration_s: float) -> None:
    duration_ms = duration_s * 1000
    step = step_of(duration_ms)
    timings.steps[step] = timings.steps.get(step, 0) + 1
    timings.total_ms += duration_ms
