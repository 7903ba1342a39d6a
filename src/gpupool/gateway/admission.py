"""From a request that has a key to its answer: its body, its endpoint, the refusals, and the record."""

from aiohttp import web

from gpupool.gateway import refusals
from gpupool.gateway.call import Call
from gpupool.gateway.clients.bodies import BodyBudget, HeldBody
from gpupool.gateway.clients.connections import Client
from gpupool.gateway.clients.keys import Key
from gpupool.gateway.clients.openai_request import Api, JsonRequest, api_of, model_of_form
from gpupool.gateway.clients.reply import Reply
from gpupool.gateway.counting.recorder import Recorder
from gpupool.gateway.headers import lines_for_replica
from gpupool.gateway.replicas.endpoint import Endpoint
from gpupool.gateway.replicas.forwarding import Forwarding
from gpupool.gateway.routing_table import RoutingTable

_METHODS_WITH_BODY = frozenset({"POST", "PUT", "PATCH"})


class Admission:
    def __init__(self, table: RoutingTable, recorder: Recorder) -> None:
        self._table = table
        self._recorder = recorder
        self._budget = BodyBudget()

    async def serve(
        self, request: web.BaseRequest, client: Client, key: Key, secret: str, name: str | None, target: str
    ) -> Reply:
        """`name` is the endpoint that the path named. Without one, the body's model decides."""
        known_name = key.route.endpoint if name is None else name
        endpoint = None if known_name is None else self._table.endpoint_named(key.route, known_name)
        method = request.method
        path, has_query, query = target.partition("?")
        api = api_of(path) if method == "POST" else None
        body = HeldBody(self._budget, endpoint.route.id if endpoint else f"/{key.route.project}")
        try:
            try:
                await body.read(request, client)
                parsed = _parse(body, is_required=bool(api) and name is None) if api or name is None else None
                if name is None:
                    endpoint = self._by_model(request, key, body, parsed, api) or endpoint
                if endpoint is None:
                    raise refusals.no_endpoint_named()
                body.move_to(endpoint.route.id)
                call = Call(client, key, endpoint.route, body, Reply(request, client))
                # The last of the refusals: none of them wakes the endpoint, or uses up the key's allowance.
                endpoint.check_room()
                key.admit(call.admitted_s)
            except refusals.Refusal as refusal:
                if endpoint:
                    self._recorder.refuse(endpoint.route.id, refusal.status)
                raise
            call.api = api
            if api is Api.COMPLETIONS and parsed and parsed.is_streamed:
                call.hides_usage = parsed.ask_for_usage(body.data)
            if has_query:
                target = f"{path}?{query.replace(secret, '')}"
            forwarding = Forwarding(call, endpoint, method, target, _header_lines(request, secret, call))
            self._recorder.begin(call)
            try:
                await forwarding.run()
            except refusals.Refusal as refusal:
                call.fail(refusal.status)
                raise
            finally:
                self._recorder.end(call)
            return call.reply
        finally:
            body.release()

    def _by_model(
        self, request: web.BaseRequest, key: Key, body: HeldBody, parsed: JsonRequest | None, api: Api | None
    ) -> Endpoint | None:
        """None for a call that names no model and need not, such as GET /v1/responses/ID."""
        model = parsed.model if parsed else None
        if model is None and api:
            raise refusals.no_model("it has none")
        if model is None and request.content_type == "multipart/form-data":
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


def _header_lines(request: web.BaseRequest, secret: str, call: Call) -> bytes:
    key = secret.encode(errors="surrogateescape")
    connection = request.headers.getall("Connection", ())
    lines = lines_for_replica(request.raw_headers, connection, key, call.api is not None)
    if call.body.data or request.method in _METHODS_WITH_BODY:
        return b"%b%bContent-Length: %d\r\n" % (lines, call.client.forwarded_for, len(call.body.data))
    return lines + call.client.forwarded_for
