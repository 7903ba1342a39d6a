"""What `ibstat` prints."""

import re

from gpupool.health.examination import Check
from gpupool.health.ports import Port, check_ports
from gpupool.health.profiles import Profiles
from gpupool.readers.origin import Origin

_MOST_PORTS = 1000
_ADAPTER = re.compile(r"CA:? '([^']{1,64})'")
_PORT = re.compile(r"Port (\d{1,3}):")
_KEYS = ("State", "Physical state", "Rate")


class Ibstat:
    def __init__(self, origin: Origin, profiles: Profiles) -> None:
        self._origin, self._profiles = origin, profiles
        self._adapter: str | None = None
        self._ports: dict[str, dict[str, str]] = {}
        self._fields: dict[str, str] = {}

    def read(self, line: str, number: int) -> None:
        text = line.strip()
        if adapter := _ADAPTER.fullmatch(text):
            self._adapter = adapter[1]
        elif self._adapter and (port := _PORT.fullmatch(text)):
            name = self._adapter if port[1] == "1" else f"{self._adapter}/{port[1]}"
            if name in self._ports:
                raise self._origin.refusal(number, f"it lists {name} twice. Give one file for each node")
            if len(self._ports) == _MOST_PORTS:
                raise self._origin.refusal(number, f"it lists over {_MOST_PORTS:,} ports, which is the limit")
            self._fields = self._ports[name] = {}
        elif self._ports and (parts := text.partition(": "))[0] in _KEYS:
            self._fields.setdefault(parts[0], parts[2][:100])

    def checks(self) -> list[Check]:
        ports = []
        for name, fields in self._ports.items():
            rate = re.match(r"\d{1,6}(\.\d)?", fields.get("Rate", ""))
            if not rate or len(fields) < len(_KEYS):
                raise self._origin.refusal(None, f"the state or rate of {name} is missing. Save ibstat whole")
            ports.append(Port(name, fields["State"], fields["Physical state"], float(rate[0])))
        return [check_ports(ports, self._profiles.expected())] if ports else []
