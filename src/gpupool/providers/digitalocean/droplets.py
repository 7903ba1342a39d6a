"""Finds Droplets, acts on them and destroys them."""

from typing import Any

from gpupool.domain.errors import NotFound, PoolError
from gpupool.providers.cloud import CLUSTER_TAG, LAUNCH_TAG, NODE_TAG, Launch, owner_of, tags
from gpupool.providers.digitalocean.api import Record, call, every
from gpupool.providers.patience import Patience


class Droplets:
    def __init__(self, client: Any, cluster: str, patience: Patience) -> None:
        self._client, self._cluster, self._patience = client, cluster, patience
        self._cluster_tag = f"{CLUSTER_TAG}:{cluster}"
        # Tags are flat, and outlive their Droplets. Each names the cluster, so that it can be found then.
        self._prefixes = {key: f"{key}:{cluster}:" for key in (NODE_TAG, LAUNCH_TAG)}

    def tags_for(self, launch: Launch) -> list[str]:
        values = tags(self._cluster, launch)
        return [self._cluster_tag, *(prefix + values[key] for key, prefix in self._prefixes.items())]

    def is_own(self, droplet: Record) -> bool:
        return self._cluster_tag in droplet["tags"]

    def owner(self, droplet: Record) -> tuple[str, str]:
        found = {
            key: tag.removeprefix(prefix)
            for tag in droplet["tags"]
            for key, prefix in self._prefixes.items()
            if tag.startswith(prefix)
        }
        return owner_of(self._cluster, {CLUSTER_TAG: self._cluster, **found} if self.is_own(droplet) else {})

    def with_gpus(self) -> list[Record]:
        """The whole team's. They are listed only on request, and then not by tag."""
        return self._list(type="gpus")

    def with_gpus_or_own(self) -> list[Record]:
        """Oldest first."""
        found = {one["id"]: one for one in self.with_gpus() + self._list(tag_name=self._cluster_tag)}
        return [found[id] for id in sorted(found)]

    def get(self, id: str) -> Record | None:
        found = call(self._client.droplets.get, int(id)) if id.isdecimal() and int(id) else None
        return found["droplet"] if found and found["droplet"]["status"] != "archive" else None

    def act(self, id: str, kind: str) -> None:
        begun = call(self._client.droplet_actions.post, int(id), {"type": kind})
        if begun is None:
            raise NotFound(f"Droplet {id} is gone")

        def outcome() -> str | None:
            found = call(self._client.droplet_actions.get, int(id), begun["action"]["id"])
            status = found["action"]["status"] if found else "errored"
            return None if status == "in-progress" else status

        if self._patience.until(f"The {kind} of Droplet {id}", outcome) != "completed":
            raise PoolError(f"The {kind} of Droplet {id} failed. DigitalOcean's support can tell why.")

    def destroy(self, id: str) -> None:
        call(self._client.droplets.destroy, int(id))
        self._patience.until(f"The destruction of Droplet {id}", lambda: self.get(id) is None or None)

    def remove_tags(self) -> list[str]:
        names = [
            name
            for name in (one["name"] for one in every(self._client.tags.list, "tags"))
            if name == self._cluster_tag or name.startswith(tuple(self._prefixes.values()))
        ]
        for name in names:
            call(self._client.tags.delete, name)
        return names

    def _list(self, **which: str) -> list[Record]:
        found = every(self._client.droplets.list, "droplets", **which)
        return [one for one in found if one["status"] != "archive"]


def address(droplet: Record, kind: str) -> str:
    networks = droplet["networks"].get("v4") or []
    return next((one["ip_address"] for one in networks if one["type"] == kind), "")
