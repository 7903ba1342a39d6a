"""Operations, which end only when they are asked after, and the keys that repeat them."""

from nebius.api.google.rpc import Status
from nebius.api.nebius.common import v1 as common

from tests.support.clouds.nebius_api.server import Refusal, found


class Operations:
    def __init__(self):
        self.all, self.by_key = {}, {}

    def begin(self, resource_id, work):
        id = f"computeoperation-{len(self.all)}"
        self.all[id] = {"resource_id": resource_id, "work": work}
        return common.Operation(id=id, resource_id=resource_id)

    def get(self, request):
        operation = found(self.all.get(request.id), request.id)
        if work := operation.pop("work", None):
            try:
                work()
                operation["status"] = Status()
            except Refusal as refusal:
                operation["status"] = refusal.status
        return common.Operation(id=request.id, **operation)
