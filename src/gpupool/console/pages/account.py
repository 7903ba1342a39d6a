"""Who the visitor is to the pool, and a token for those who came by single sign-on."""

from fastapi import APIRouter, Response

from gpupool.console import cookies
from gpupool.console.visit import AnyVisit, Values, Visit
from gpupool.control.access import sessions
from gpupool.domain.errors import Conflict
from gpupool.domain.specs.access import EVERYONE

router = APIRouter()


@router.get("/account")
def account(visit: AnyVisit) -> Response:
    def gather() -> Values:
        pool, caller, secret = visit.pool, visit.caller, _secret(visit)
        session = sessions.session_of(pool, secret) if secret else None
        return {
            "teams": pool.spec.teams_of(caller.user, caller.groups),
            "projects": pool.spec.projects_of(caller),
            "groups": sorted(caller.groups - {EVERYONE}),
            "until": session and pool.local_time(session.expires_ms),
            "may_borrow": bool(session and session.issuer and not session.parent_digest),
            "url": pool.public_url or visit.console.host.whereabouts().url,
        }

    return visit.show("account.html", gather)


@router.post("/account/token")
def borrow_token(visit: AnyVisit) -> Response:
    if not _secret(visit):
        raise Conflict("you have a token already")
    with visit.pool.changing():
        token = sessions.lend_token(visit.pool, _secret(visit))
    return account(visit.back_at("/account", secret=token.secret))


def _secret(visit: Visit) -> str:
    return cookies.read(visit.request, cookies.SESSION)
