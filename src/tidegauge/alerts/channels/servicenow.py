"""ServiceNow incidents, through the Table API."""

import re
from typing import Any, Self

import httpx
from pydantic import Field, model_validator

from tidegauge.alerts import http
from tidegauge.alerts.channels.base import Channel, Envelope, Receipt, Secret, Text, Url
from tidegauge.alerts.failures import DeliveryError, RefusedError
from tidegauge.alerts.message import Message, cut

_IMPACT_AND_URGENCY = {"critical": (1, 1), "high": (2, 1), "medium": (2, 2), "low": (3, 3)}


class ServiceNow(Channel):
    style = "ticket"
    summary_from = 10

    url: Url
    user: Text | None = None
    password: Secret | None = None
    token: Secret | None = None
    api_key: Secret | None = None
    fields: dict[str, str] = Field(default_factory=dict)
    """More fields of a new incident, such as `assignment_group`."""
    resolved_state: str = "6"
    close_code: str = "Solution provided"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not ((self.user and self.password) or self.token or self.api_key):
            raise ValueError("give a user and a password, a token, or an api_key")
        return self

    @property
    def address(self) -> str:
        return f"{self.url} {self.fields.get('assignment_group', '')}"

    @property
    def place(self) -> str:
        return httpx.URL(self.url).host

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        ticket = envelope.reference or self._find(envelope.thread)
        if ticket and envelope.opens:
            return Receipt(ticket)
        # Journal fields render [code]…[/code] as HTML.
        text = message.fitted(
            lambda m: re.sub(r"(?i)\[(?=/?code)", "[ ", f"{m.title}\n{m.text}"), 4000
        )
        impact, urgency = _IMPACT_AND_URGENCY[message.severity]
        priority = {"impact": str(impact), "urgency": str(urgency)}
        if ticket:
            change = {"work_notes": text} | (priority if message.event == "worse" else {})
            if envelope.closes:
                change |= {"state": self.resolved_state, "close_code": self.close_code}
                change |= {"close_notes": text}
            if self._update(ticket, change):
                return Receipt(ticket)
        if message.event == "resolved":
            return Receipt(note="its ticket no longer exists.")
        record = {"short_description": cut(message.title, 160), "description": text}
        record |= priority | self.fields | {"correlation_id": envelope.thread}
        return Receipt(http.field(self._call("POST", json=record), "result", "sys_id"))

    def _find(self, thread: str) -> str | None:
        query = {
            "sysparm_query": f"correlation_id={thread}",
            "sysparm_fields": "sys_id,correlation_id",
            "sysparm_limit": 10,
        }
        rows = http.field(self._call("GET", params=query), "result")
        # A condition that the instance cannot apply is ignored, and then any incident matches.
        return next((row["sys_id"] for row in rows if row.get("correlation_id") == thread), None)

    def _update(self, ticket: str, change: dict[str, str]) -> bool:
        try:
            response = self._call("PATCH", f"/{ticket}", json=change, allow=404, ticket=True)
        except DeliveryError as error:
            if "Data Policy Exception" in str(error):
                advice = "Set close_code and resolved_state to values that the instance allows."
                raise RefusedError(f"a data policy refused the change. {advice}") from None
            raise
        return response.status_code != 404 and bool(http.field(response, "result", "sys_id"))

    def _call(self, method: str, path: str = "", **options: Any) -> httpx.Response:
        headers = {"Accept": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token.get_secret_value()}"
        elif self.api_key:
            headers["x-sn-apikey"] = self.api_key.get_secret_value()
        elif self.password:
            options["auth"] = self.user, self.password.get_secret_value()
        url = f"{self.url}/api/now/table/incident{path}"
        return http.request(method, url, headers=headers, **options)
