"""One process that is the kubelet of many nodes."""

import ipaddress

from aiohttp import web

from tests.support.kubernetes import site
from tests.support.kubernetes.stand_in import logs
from tests.support.kubernetes.stand_in.node import Node
from tests.support.kubernetes.stand_in.pod import Pod


class Kubelet:
    def __init__(self, api, tasks, folder, gpus_by_node, runs_commands):
        self._api, self._tasks, self._folder, self._runs_commands = api, tasks, folder, runs_commands
        addresses = map(str, ipaddress.ip_network(site.STAND_IN_NODES).hosts())
        self._nodes = {name: Node(api, name, gpus, next(addresses)) for name, gpus in gpus_by_node.items()}
        self._unheard = {name: {} for name in self._nodes}

    async def start(self):
        for node in self._nodes.values():
            await node.register()
            self._tasks.create_task(node.keep_lease())
        self._tasks.create_task(self._api.follow("/api/v1/nodes", self._hear_of_node))
        self._tasks.create_task(self._api.follow("/api/v1/pods", self._hear_of_pod))

    def kubelet_routes(self):
        return [web.get("/containerLogs/{namespace}/{pod}/{container}", self._serve_log)]

    def lab_routes(self):
        return [
            web.post("/silence/{node}", self._silence),
            web.post("/revive/{node}", self._revive),
            web.post("/reset", self._reset),
        ]

    def _hear_of_node(self, found, is_gone):
        if node := self._nodes.get(found["metadata"]["name"]):
            node.object = None if is_gone else found

    def _hear_of_pod(self, found, is_gone):
        node, uid = self._nodes.get(found["spec"].get("nodeName")), found["metadata"]["uid"]
        if not node:
            return
        if not node.connected.is_set():
            self._unheard[node.name][uid] = found, is_gone
            return
        if uid not in node.pods and not is_gone:
            node.pods[uid] = Pod(self._api, node, found, self._folder, self._runs_commands)
            self._tasks.create_task(node.pods[uid].live()).add_done_callback(lambda _: node.pods.pop(uid))
        if uid in node.pods:
            node.pods[uid].hear(found, is_gone)

    async def _serve_log(self, request):
        wanted = request.match_info["namespace"], request.match_info["pod"]
        address = request.transport.get_extra_info("sockname")[0]
        node = next(one for one in self._nodes.values() if one.address == address)
        if not node.connected.is_set():
            request.transport.abort()
        for pod in reversed(node.pods.values()):
            if (pod.namespace, pod.name) == wanted:
                return await logs.serve(request, pod)
        raise web.HTTPNotFound(text=f'pod "{wanted[1]}" does not exist')

    def _named_node(self, request):
        if (name := request.match_info["node"]) not in self._nodes:
            raise web.HTTPNotFound(text=f"the stand-in serves {', '.join(self._nodes)}, not {name}")
        return self._nodes[name]

    async def _silence(self, request):
        node = self._named_node(request)
        node.connected.clear()
        if request.query["noticed"] == "1":
            await node.be_given_up()
        return web.Response()

    async def _revive(self, request):
        await self._reconnect(self._named_node(request))
        return web.Response()

    async def _reconnect(self, node):
        await node.register()
        unheard, self._unheard[node.name] = self._unheard[node.name], {}
        for found, is_gone in unheard.values():
            self._hear_of_pod(found, is_gone)
        for pod in node.pods.values():
            pod.report()

    async def _reset(self, request):
        for node in self._nodes.values():
            await self._reconnect(node)
        pods = [pod for node in self._nodes.values() for pod in node.pods.values()]
        for pod in pods:
            pod.discard()
        for pod in pods:
            await pod.until(lambda pod=pod: pod.has_ended)
        return web.Response()
