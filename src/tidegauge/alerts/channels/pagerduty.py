"""PagerDuty, through the Events API v2."""

from typing import Any

from tidegauge.alerts import http
from tidegauge.alerts.channels.base import Channel, Envelope, Receipt, Secret, Url
from tidegauge.alerts.message import Message, cut

_SEVERITIES = {"critical": "critical", "high": "error", "medium": "warning", "low": "info"}


class PagerDuty(Channel):
    shorthand = "routing_key"
    style = "ticket"
    summary_from = 10

    routing_key: Secret
    url: Url = "https://events.pagerduty.com/v2/enqueue"

    @property
    def address(self) -> str:
        return self.routing_key.get_secret_value()

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        event: dict[str, Any] = {"routing_key": self.address, "dedup_key": envelope.thread}
        if envelope.closes:
            event["event_action"] = "resolve"
        elif message.event == "resolved":
            return Receipt(note="the page stays open for its other incidents.")
        else:
            event["event_action"] = "trigger"
            event["links"] = [{"href": url, "text": name} for name, url in message.links.items()]
            event["payload"] = {
                "summary": cut(message.title, 1024),
                "source": cut(message.table or "tidegauge", 255),
                "severity": _SEVERITIES[message.severity],
                "timestamp": message.time,
                "custom_details": message.facts | {"Details": message.listing},
            }
        http.request("POST", self.url, json=event)
        return Receipt()
