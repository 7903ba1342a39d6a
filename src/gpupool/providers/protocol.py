"""The one contract between the node loop and whoever owns the machines."""

from dataclasses import dataclass
from typing import Literal, Protocol

Remedy = Literal["reset", "reboot", "replace"]


@dataclass(frozen=True, slots=True)
class Request:
    remedy: Remedy
    node: str
    key: str
    """The same when a request is repeated, as after a crash."""
    why: str
    evidence: tuple[str, ...] = ()
    hardware: tuple[str, ...] = ()
    """Its GPUs' UUIDs, where known."""
    rule: str = ""
    """The health rule that found the fault, if there is one."""


class Provider(Protocol):
    def offers(self, remedy: Remedy, node: str) -> bool:
        """Quick, and calls nothing outside."""

    def apply(self, request: Request) -> str:
        """Says what was done. It may take minutes, is called from any thread, and can safely be repeated.

        A reset is over when it returns; a reboot or a replacement has only begun. Raises `Unavailable` if
        another try may work, and any other `PoolError` if none will.
        """
