"""The week in review: incidents, precision, noisy monitors and alert delivery."""

from collections import Counter
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from starlette.responses import HTMLResponse, Response

from tidegauge import lifecycle
from tidegauge.store import browse
from tidegauge.web.site import Here, PageNumber, Site, answer, page

pages, api = APIRouter(), APIRouter(tags=["review"])
Days = Annotated[int, Query(ge=1, le=366)]

_PAGE = 50


@pages.get("/review")
def review_page(request: Request, site: Here, days: Days = 7, p: PageNumber = 1) -> HTMLResponse:
    shown = _review(site, days)
    incidents = shown["review"].incidents
    listed = incidents[(p - 1) * _PAGE : p * _PAGE]
    with site.store.reading() as connection:
        everies = browse.bucket_sizes(connection, listed)
    return page(
        request,
        "review.html",
        **shown,
        days=days,
        incidents=listed,
        everies=everies,
        paging=(p, _PAGE, len(incidents)),
        sent=Counter((alert.destination, alert.status) for alert in shown["alerts"]),
    )


@api.get("/review")
def review(site: Here, days: Days = 7) -> Response:
    """The incidents that opened in so many days, how good they were, and the alerts sent."""
    return answer(_review(site, days))


def _review(site: Site, days: int) -> dict[str, Any]:
    with site.store.reading() as connection:
        environment = site.environment(connection)
        known = environment if environment in browse.environments(connection) else None
    return {
        "review": lifecycle.review(site.store, days, environment=known),
        "alerts": lifecycle.deliveries(site.store, days=days, environment=environment),
    }
