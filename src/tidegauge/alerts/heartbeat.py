"""Tells a dead man's switch that the monitor is alive."""

from dataclasses import dataclass, field

from tidegauge.alerts import http
from tidegauge.alerts.channels.base import web_address
from tidegauge.alerts.failures import DeliveryError
from tidegauge.errors import TidegaugeError, keep_secret


@dataclass
class Heartbeat:
    url: str = field(repr=False)

    @classmethod
    def of(cls, given: str | None) -> Heartbeat | None:
        keep_secret(given)
        try:
            return None if given is None else cls(web_address(given))
        except ValueError as error:
            raise TidegaugeError(f"heartbeat: {error}.") from None

    def beat(self) -> str | None:
        """Why it failed, if it did."""
        try:
            http.request("GET", self.url)
        except DeliveryError as error:
            return str(error)
        return None
