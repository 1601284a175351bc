"""One HTTP request, with its failures sorted and its URL kept out of errors and logs."""

import logging
import re
import time
from contextlib import suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx

from tidegauge.alerts.failures import LONGEST_WAIT, BusyError, DeliveryError, RefusedError
from tidegauge.alerts.message import cut
from tidegauge.errors import redact

TIMEOUT = 15

_ADVICE = {
    401: "Check its credentials.",
    403: "Check its credentials and permissions.",
    404: "Check its address.",
    410: "It is gone: remove the route, or give it a new address.",
}
_sending = ContextVar("sending", default=False)
# httpx logs every request's URL, and a webhook's URL is its password.
logging.getLogger("httpx").addFilter(lambda record: not _sending.get())


@cache
def _client() -> httpx.Client:
    return httpx.Client(headers={"User-Agent": "tidegauge"})


def request(
    method: str, url: str, *, allow: int | None = None, ticket: bool = False, **options: Any
) -> httpx.Response:
    """The response, if its status is 2xx or `allow`. Redirects are not followed.

    `ticket` says that the request changes one ticket, which may be locked while others are not.
    """
    token = _sending.set(True)
    try:
        response = _client().request(method, url, timeout=TIMEOUT, **options)
    except httpx.TimeoutException:
        raise DeliveryError(f"no answer in {TIMEOUT} seconds.") from None
    except (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ProxyError) as error:
        raise BusyError(f"cannot connect: {_excerpt(str(error), url)}.") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        # The error's own text would quote the faulty URL or header.
        name = type(error).__name__
        raise DeliveryError(f"the request failed ({name}). Check the address and token.") from None
    finally:
        _sending.reset(token)
    status = response.status_code
    if response.is_success or status == allow:
        return response
    problem = f"HTTP {status} {_excerpt(response.text, url)}".strip() + "."
    if status in (408, 429) or status >= 500:
        raise BusyError(problem, _retry_after(response))
    if status < 400:
        raise DeliveryError(f"HTTP {status}, a redirect. Give the final address.")
    if status in _ADVICE and not (ticket and status == 403):
        raise DeliveryError(f"{problem} {_ADVICE[status]}")
    raise RefusedError(problem)


def field(response: httpx.Response, *path: str) -> Any:
    """A part of a JSON answer. Proxies and sleeping instances answer 200 with a page instead."""
    try:
        value = response.json()
        for key in path:
            value = value[key]
    except ValueError, LookupError, TypeError:
        raise DeliveryError("the answer did not come from its API. Check the address.") from None
    return value


def _excerpt(text: str, url: str) -> str:
    """The start of an answer. Servers like to quote the path that they were asked for."""
    text = redact(text[:2000])
    for part in re.split("[/?&=@:]", url):
        if len(part) >= 8:
            text = text.replace(part, "***")
    return cut(" ".join(text.split()), 300)


def _retry_after(response: httpx.Response) -> float | None:
    value = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        seconds = (
            float(value)
            if re.fullmatch(r"\d+(\.\d+)?", value)
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
        return min(max(seconds, 0), LONGEST_WAIT)
    return None
