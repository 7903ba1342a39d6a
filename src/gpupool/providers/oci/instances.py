"""Reads instances and the hosts under them, and ends instances."""

import re
from contextlib import suppress
from typing import Any

from gpupool.domain.errors import Forbidden, InvalidInput, NotFound
from gpupool.domain.specs.clouds.oci import ocid_pattern
from gpupool.providers.oci.api import Api, ask, every, find
from gpupool.providers.oci.errors import Unseen


def all_instances(api: Api, **filters: str) -> list[Any]:
    """The terminated too, which stay listed for hours."""
    return every("list instances", api.compute.list_instances, api.settings.compartment, **filters)


def live_instances(api: Api) -> list[Any]:
    return [one for one in all_instances(api) if one.lifecycle_state != "TERMINATED"]


def find_instance(api: Api, id: str) -> Any:
    """None once it is gone."""
    if not re.fullmatch(ocid_pattern("instance"), id):
        raise InvalidInput(f"'{id}' is not an instance's OCID. See `oci compute instance list`")
    if (found := find(f"show {id}", api.compute.get_instance, id)) is None:
        # This fails if a permission was lost, which must not read as the loss of every machine.
        ask("list instances", api.compute.list_instances, api.settings.compartment, limit=1)
        return None
    return None if found.lifecycle_state == "TERMINATED" else found


def get_instance(api: Api, id: str) -> Any:
    if (found := find_instance(api, id)) is None:
        raise NotFound(f"there is no instance {id} in {api.settings.region}")
    return found


def hosts(api: Api) -> list[Any]:
    """Only a tenancy with dedicated capacity has any to show."""
    with suppress(Forbidden):
        return every("list hosts", api.compute.list_compute_hosts, api.clients.tenancy)
    return []


def terminate(api: Api, instance: Any) -> None:
    """A stopped one would keep its slot, and bill."""
    id, volumes = (
        instance.id,
        {"preserve_boot_volume": False, "preserve_data_volumes_created_at_launch": False},
    )
    if instance.lifecycle_state not in ("TERMINATING", "TERMINATED"):
        try:
            ask(f"terminate {id}", api.compute.terminate_instance, id, **volumes)
        except Unseen:
            if find_instance(api, id) is not None:
                raise
    api.patience.until(f"the termination of {id}", lambda: find_instance(api, id) is None or None)
