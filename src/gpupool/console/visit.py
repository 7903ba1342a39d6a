"""One request for a page. The same address gives the page, or to an EventSource its changes."""

from collections.abc import Callable, Hashable, Mapping
from datetime import datetime
from typing import Annotated, TypeVar

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from gpupool.api.access import Admin, Anyone, Member
from gpupool.console.doorkeeper import identify
from gpupool.console.forms import Form
from gpupool.console.live.streams import Subject, asks_for_stream
from gpupool.console.rendering import link, render
from gpupool.console.services import Console
from gpupool.control.access.rights import may_act_on
from gpupool.control.plane import ControlPlane
from gpupool.control.pool import Pool
from gpupool.control.views.log_tail import LogFollower
from gpupool.domain.errors import PoolError, Unauthenticated
from gpupool.domain.instants import to_datetime
from gpupool.domain.role import Caller, Role

Values = Mapping[str, object]

_Report = TypeVar("_Report")


class Visit:
    def __init__(self, request: Request, caller: Caller) -> None:
        self.request, self.caller = request, caller
        self.console: Console = request.app.state.console
        self.plane: ControlPlane = self.console.plane
        self.pool: Pool = self.console.pool
        self.is_stream = asks_for_stream(request)
        self.is_admin = caller.role is Role.ADMIN
        self.path, self.query = request.url.path, dict(request.query_params)
        self._awaits_report = False
        self._status, self._extras = 200, dict[str, object](form=Form(), notice="", secret=None)

    @property
    def now(self) -> datetime:
        return to_datetime(self.pool.clock(), self.pool.spec.zone)

    @property
    def may_submit(self) -> bool:
        return self.is_admin or (self.caller.role is Role.MEMBER and self.pool.owner is None)

    def may_act_on(self, project: str) -> bool:
        return may_act_on(self.pool.spec, self.caller, project)

    def address(self, path: str = "") -> str:
        return link(path or self.path, **self.query)

    def here(self, /, **changes: object) -> str:
        """This address with other filters, from its first page."""
        query = {name: value for name, value in self.query.items() if name not in ("page", "before")}
        return link(self.path, **{**query, **changes})

    def report(self, key: Hashable, make: Callable[[], _Report]) -> _Report | None:
        found = self.console.report(key, make, 0 if self.is_stream else self.console.patience_s)
        self._awaits_report = found is None
        return found

    def back_at(self, path: str, error: PoolError | None = None, **extras: object) -> "Visit":
        """To answer a form with the page that it was on. Without a form, the error is shown above it."""
        self.path, self.query, self._status = path, {}, error.http_status if error else 200
        self._extras |= {"notice": error.message[:800] if error and "form" not in extras else "", **extras}
        return self

    def go_to(self, path: str) -> Response:
        """After a change."""
        self.console.glances.forget()
        return RedirectResponse(path, 303)

    def show(
        self,
        template: str,
        gather: Callable[[], Values],
        log: LogFollower | None = None,
        is_live: bool = True,
    ) -> Response:
        def draw() -> str:
            layout = "content.html" if self.is_stream else "frame.html"
            return render(
                template, **{**self._extras, **gather()}, visit=self, layout=layout, is_live=is_live
            )

        if self.is_stream:
            is_search = bool(self.query.get("search"))
            return self.console.streams.response(
                Subject(
                    self.caller.user, draw, self._still_holds, lambda: self._awaits_report, log, is_search
                )
            )
        return HTMLResponse(draw(), self._status)

    def _still_holds(self) -> bool:
        try:
            return identify(self.pool, self.request) == self.caller
        except Unauthenticated:
            return False


async def _of_anyone(request: Request, caller: Anyone) -> Visit:
    return Visit(request, caller)


async def _of_member(request: Request, caller: Member) -> Visit:
    return Visit(request, caller)


async def _of_admin(request: Request, caller: Admin) -> Visit:
    return Visit(request, caller)


AnyVisit = Annotated[Visit, Depends(_of_anyone)]
MemberVisit = Annotated[Visit, Depends(_of_member)]
AdminVisit = Annotated[Visit, Depends(_of_admin)]
