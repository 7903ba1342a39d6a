"""What was typed into a form, and which of its fields is at fault."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

from fastapi import Depends, Request

from gpupool.domain.errors import InvalidInput, PoolError

MOST_FIELDS = 100


@dataclass(frozen=True)
class Form:
    values: Mapping[str, str] = field(default_factory=dict)
    fault: str = ""
    """The field that `problem` is about, if it is about one."""
    problem: str = ""

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def word(self, name: str) -> str:
        return self[name].strip()

    def touches(self, names: Iterable[str]) -> bool:
        """Then the fold that holds these fields is shown open."""
        return any(self[name] or name == self.fault for name in names)

    def choice(self, name: str, allowed: Collection[str], default: str) -> str:
        if (chosen := self.word(name) or default) not in allowed:
            raise InvalidInput(f"choose one of {', '.join(allowed)}", (name,))
        return chosen

    def refused(self, error: PoolError, fields: Collection[str]) -> Self:
        fault = next((str(step) for step in error.field[:1] if step in fields), "")
        return replace(self, fault=fault, problem=error.message.removeprefix(f"{fault}: ")[:800])


async def _posted(request: Request) -> Form:
    async with request.form(max_files=0, max_fields=MOST_FIELDS) as data:
        return Form({name: str(value).replace("\r\n", "\n") for name, value in data.items()})


Posted = Annotated[Form, Depends(_posted)]
