"""From a request that has a key to its answer: its body, its endpoint, the refusals, and the record."""

import time

from gpupool.gateway import limits, refusals
from gpupool.gateway.call import Call
from gpupool.gateway.clients.bodies import LOW_ACCOUNT, BodyBudget, HeldBody
from gpupool.gateway.clients.client import Client
from gpupool.gateway.clients.connections import Connections
from gpupool.gateway.clients.keys import Key
from gpupool.gateway.clients.openai_request import Api, JsonRequest, api_of, model_of_form
from gpupool.gateway.clients.reply import Reply
from gpupool.gateway.clients.request import Request
from gpupool.gateway.counting.recorder import Recorder
from gpupool.gateway.headers import prefix_of, without_secret
from gpupool.gateway.replicas.endpoint import Endpoint
from gpupool.gateway.replicas.forwarding import Forwarding
from gpupool.gateway.routing_table import RoutingTable

_METHODS_WITH_BODY = frozenset({"POST", "PUT", "PATCH"})


class Admission:
    def __init__(self, table: RoutingTable, recorder: Recorder) -> None:
        self._table = table
        self._recorder = recorder
        self._budget = BodyBudget()
        self._open_low = 0

    async def serve(
        self, request: Request, client: Client, key: Key, secret: str, name: str | None, target: str
    ) -> None:
        """`name` is the endpoint that the path named. Without one, the body's model decides."""
        known_name = key.route.endpoint if name is None else name
        endpoint = None if known_name is None else self._table.endpoint_named(key.route, known_name)
        api = api_of(target.partition("?")[0]) if request.method == "POST" else None
        is_low = key.is_low
        account = LOW_ACCOUNT if is_low else endpoint.route.id if endpoint else f"/{key.route.project}"
        body = HeldBody(self._budget, account)
        call = None
        connections = client.connections
        self._open_low += is_low
        try:
            if is_low or len(connections.open) > connections.max_queued:
                self._check_open(request, connections, is_low)
            body.take_early_part(request)
            if not request.is_complete:
                await body.read_rest(request, client)
            parsed = _parse(body, is_required=bool(api) and name is None) if api or name is None else None
            if name is None:
                endpoint = self._by_model(request, key, body, parsed, api) or endpoint
            if endpoint is None:
                raise refusals.no_endpoint_named()
            body.move_to(LOW_ACCOUNT if is_low else endpoint.route.id)
            # The last of the refusals: none of them wakes the endpoint, or uses up the key's allowance.
            endpoint.check_room(is_low)
            if len(connections.open) > connections.max_queued and not is_low:
                self._check_queues(request, endpoint, connections.max_queued)
            key.admit(time.monotonic())

            call = Call(client, key, endpoint.route, body, Reply(request, client), api)
            self._recorder.begin(call)
            if parsed and parsed.is_streamed:
                call.has_several_choices = parsed.has_several_choices
                call.hides_usage = api is Api.COMPLETIONS and parsed.ask_for_usage(body.data)
            lines = _header_lines(request, secret, call)
            if name is not None:
                lines += b"X-Forwarded-Prefix: %b\r\n" % prefix_of(name)
            await Forwarding(call, endpoint, request.method, _without_key(target, secret), lines).run()
        except refusals.Refusal as refusal:
            if call:
                call.fail(refusal.status)
            elif endpoint and not is_low:
                self._recorder.refuse(endpoint.route.id, refusal.status)
            raise
        finally:
            self._open_low -= is_low
            body.release()
            if call:
                self._recorder.end(call)

    def _check_open(self, request: Request, connections: Connections, is_low: bool) -> None:
        is_over_share = is_low and self._open_low > connections.max_low
        if is_over_share or connections.is_reserve_in_use:
            # Or callers that try again at once would keep the reserve to themselves.
            request.keeps_connection = False
            raise refusals.too_many_low() if is_over_share else refusals.too_many_requests()

    def _check_queues(self, request: Request, endpoint: Endpoint, max_queued: int) -> None:
        if (
            endpoint.queued >= limits.ASSURED_QUEUE
            and not endpoint.replicas.has_room()
            and self._table.total_queued() >= max_queued
        ):
            request.keeps_connection = False
            raise refusals.too_many_queued()

    def _by_model(
        self, request: Request, key: Key, body: HeldBody, parsed: JsonRequest | None, api: Api | None
    ) -> Endpoint | None:
        """None for a call that names no model and need not, such as GET /v1/responses/ID."""
        model = parsed.model if parsed else None
        if model is None and api:
            raise refusals.no_model("it has none")
        if model is None and request.content_type.lower().startswith(b"multipart/form-data"):
            model = model_of_form(body.data)
        if model is None:
            return None
        models = self._table.models_of(key.route)
        if endpoint := models.get(model):
            return endpoint
        raise refusals.unknown_model(model, models)


def _parse(body: HeldBody, is_required: bool) -> JsonRequest | None:
    try:
        return JsonRequest(body.data)
    except refusals.Refusal:
        if is_required:
            raise
        return None


def _header_lines(request: Request, secret: str, call: Call) -> bytes:
    lines = without_secret(request.header_lines, secret.encode("utf-8", "surrogateescape"))
    # Tokens cannot be read from a compressed answer.
    lines += b"Accept-Encoding: identity\r\n" if call.api else request.accept_encoding_lines
    if call.body.data or request.method in _METHODS_WITH_BODY:
        return b"%b%bContent-Length: %d\r\n" % (lines, call.client.forwarded_for, len(call.body.data))
    return lines + call.client.forwarded_for


def _without_key(target: str, secret: str) -> str:
    path, has_query, query = target.partition("?")
    return f"{path}?{query.replace(secret, '')}" if has_query else target
