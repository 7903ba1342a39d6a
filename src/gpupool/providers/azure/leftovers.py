"""Interfaces, addresses and disks that outlived their machine, as after a failed launch."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from gpupool.domain.errors import NotFound
from gpupool.providers.azure.api import Api, answer_to
from gpupool.providers.cloud import CLUSTER_TAG


def remove_leftovers(api: Api, group: str, cluster: str) -> list[str]:
    def remove(kind: str, client: Any, listed: Callable[[str], Any], holder: str) -> list[str]:
        found = answer_to(f"list each {kind}", lambda: list(listed(group)))
        ours = [one for one in found if (one.tags or {}).get(CLUSTER_TAG) == cluster]
        names = [one.name for one in ours if not getattr(one, holder)]
        for name in names:
            # An interface stays locked for three minutes after a launch that failed.
            api.patience.until(f"The deletion of {name}", partial(_delete, api, client, group, name))
        return [f"{kind} {name}" for name in names]

    interfaces, addresses = api.network.network_interfaces, api.network.public_ip_addresses
    return [
        *remove("interface", interfaces, interfaces.list, "virtual_machine"),
        *remove("public address", addresses, addresses.list, "ip_configuration"),
        *remove("disk", api.compute.disks, api.compute.disks.list_by_resource_group, "managed_by"),
    ]


def _delete(api: Api, client: Any, group: str, name: str) -> bool:
    with contextlib.suppress(NotFound):
        api.do(f"delete {name}", lambda: client.begin_delete(group, name))
    return True
