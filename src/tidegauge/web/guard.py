"""What every request must pass: a known host, a token, proof of origin and a size limit."""

import hmac
import ipaddress
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 256_000
_READING = ("GET", "HEAD")
_SESSION_SECONDS = 30 * 86400
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True, repr=False)
class Access:
    """What one token allows. A browser holds values derived from it, never the token."""

    token: str
    writes: bool

    @property
    def session(self) -> str:
        return hmac.new(self.token.encode(), b"session", "sha256").hexdigest()

    @property
    def csrf(self) -> str:
        return hmac.new(self.token.encode(), b"csrf", "sha256").hexdigest()


@dataclass
class Guard:
    """ASGI middleware. It leaves the caller's `Access` in `request.state.access`."""

    app: ASGIApp
    accesses: Collection[Access]
    hosts: Collection[str]
    refuse: Callable[[Request, HTTPException], Response]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        request.state.access, request.state.sign_in = None, False

        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if request.state.sign_in:
                    headers.append("Set-Cookie", _cookie(request))
            await send(message)

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        try:
            body = await _body(request)
            unread: list[Message] = [{"type": "http.request", "body": body}]
            answer: ASGIApp = self._admit(request, body) or self.app
        except HTTPException as refusal:
            answer = self.refuse(request, refusal)
        except ClientDisconnect:
            return None
        return await answer(scope, replayed, secured)

    def _admit(self, request: Request, body: bytes) -> Response | None:
        """Raises a refusal, or answers a sign-in itself, or lets the request through."""
        path, reads = request.scope["path"], request.method in _READING
        if reads and (path == "/healthz" or path.startswith("/static/")):
            return None
        if not self._knows(request.headers.get("host", "")):
            raise HTTPException(
                400, "This host name is not known. Start the server with --allow-host NAME."
            )
        form = dict(parse_qsl(body.decode(errors="replace")))
        if not reads and request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise HTTPException(403, "This request came from another site.")
        signs_in = path == "/login" and not reads
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        by_header = scheme.lower() == "bearer"
        typed = form.get("token", "") if signs_in else None
        if reads and "token" in request.query_params:
            typed = request.query_params["token"]
        if by_header or typed is not None:
            token = (bearer if typed is None else typed).strip()
            access = next((a for a in self.accesses if _same(a.token, token)), None)
        else:
            session = request.cookies.get(_cookie_name(request), "")
            access = next((a for a in self.accesses if _same(a.session, session)), None)
        if access is None:
            problem = "That token is wrong." if by_header or typed else "A token is needed."
            request.state.destination = local_path(form.get("next", "/") if signs_in else path)
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        request.state.access, request.state.sign_in = access, typed is not None
        if signs_in:
            return RedirectResponse(local_path(form.get("next", "/")), 303)
        if reads:
            return None
        if not by_header and not _same(access.csrf, form.get("csrf", "")):
            raise HTTPException(403, "This form is out of date. Reload the page and try again.")
        if path == "/logout":
            response = RedirectResponse("/", 303)
            response.delete_cookie(_cookie_name(request))
            return response
        if not access.writes:
            raise HTTPException(403, "This token is read-only.")
        return None

    def _knows(self, host: str) -> bool:
        """DNS rebinding needs a name, so a bare address is always accepted."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", *self.hosts) or bool(ipaddress.ip_address(name))
        return False


def local_path(path: str) -> str:
    """The path if a browser would stay on this site with it, or else the home page."""
    stays = path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable()
    return path if stays else "/"


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BODY:
            problem = f"The request is larger than the limit of {LARGEST_BODY // 1000} kB."
            raise HTTPException(413, problem, {"Connection": "close"})
    return body


def _same(secret: str, given: str) -> bool:
    return hmac.compare_digest(secret.encode(), given.encode(errors="replace"))


def _cookie_name(request: Request) -> str:
    # Browsers share a host's cookies among its ports.
    return f"tidegauge_{(request.scope.get('server') or ('', 0))[1]}"


def _cookie(request: Request) -> str:
    # Lax, so that a link in an alert opens signed in.
    secure = "; Secure" if request.scope["scheme"] == "https" else ""
    return (
        f"{_cookie_name(request)}={request.state.access.session}; Path=/; HttpOnly; "
        f"SameSite=Lax; Max-Age={_SESSION_SECONDS}{secure}"
    )
