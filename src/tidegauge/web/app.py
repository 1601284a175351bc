"""Puts the pages, the API and the guard together."""

from collections.abc import Collection
from http import HTTPStatus
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from tidegauge.config.edit import ConflictError
from tidegauge.errors import TidegaugeError
from tidegauge.results import FORMAT
from tidegauge.store import StoreError
from tidegauge.web import health, incidents, overview, policies, review, tables
from tidegauge.web.guard import Access, Guard
from tidegauge.web.site import Site, page, static_file

_FOR_PROGRAMS = ("/api/", "/metrics", "/openapi.json")


def create_app(site: Site, accesses: Collection[Access], hosts: Collection[str] = ()) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the network.
    app = FastAPI(title="tidegauge", version=str(FORMAT), docs_url=None, redoc_url=None)
    app.state.site = site
    documented: dict[str, Any] = {"dependencies": [Depends(HTTPBearer(auto_error=False))]}
    for module in (overview, tables, incidents, policies, review):
        app.include_router(module.pages, include_in_schema=False)
        app.include_router(module.api, prefix="/api", **documented)
    app.include_router(health.api, **documented)
    app.add_api_route("/static/{name}", _static, include_in_schema=False)
    for kind in (HTTPException, RequestValidationError, TidegaugeError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, accesses=accesses, hosts=hosts, refuse=_refuse)
    return app


def _static(name: str) -> Response:
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(static_file(name), headers={"Cache-Control": "max-age=604800"}, media_type=kind)


def _refuse(request: Request, error: Exception) -> Response:
    """The cause as JSON for programs, and as a page for people."""
    code, message = 400, str(error)
    if isinstance(error, HTTPException):
        code, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        mistake = error.errors()[0]
        code, message = 422, f"{'.'.join(map(str, mistake['loc']))}: {mistake['msg']}."
    elif isinstance(error, ConflictError | StoreError):
        code = 409 if isinstance(error, ConflictError) else 503
    if request.scope["path"].startswith(_FOR_PROGRAMS):
        response: Response = JSONResponse({"detail": message}, code)
    else:
        heading = HTTPStatus(code).phrase.capitalize()
        response = page(
            request, "refusal.html", code, status=code, heading=heading, message=message
        )
    response.headers.update(getattr(error, "headers", None) or {})
    return response
