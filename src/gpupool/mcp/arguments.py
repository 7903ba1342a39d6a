"""The arguments that several tools take."""

from typing import Annotated

from pydantic import Field

MOST_ROWS = 100

Word = Annotated[str, Field(min_length=1, max_length=256)]

Workload = Annotated[Word, Field(description="The id or name of a job or an endpoint.")]
Project = Annotated[Word | None, Field(description="Picks among projects that use the same name.")]
Node = Annotated[Word, Field(description="The node's name.")]
Limit = Annotated[int, Field(ge=1, le=MOST_ROWS, description="At most so many entries.")]
Offset = Annotated[int, Field(ge=0, description="So many entries are skipped, to get the next ones.")]
Start = Annotated[
    Word | None,
    Field(description="An ISO 8601 date or time, by default in the pool's zone. Default: the beginning."),
]
End = Annotated[Word | None, Field(description="Like `start`, and not included. Default: now.")]
Month = Annotated[Word | None, Field(description="Like 2026-03, in place of `start` and `end`.")]
