"""Any receiver of JSON, signed as Standard Webhooks says."""

import base64
import hmac
import json
import time
from typing import Any

from pydantic import Field, SecretStr, field_validator

from tidegauge.alerts import http
from tidegauge.alerts.channels.base import Channel, Envelope, Receipt, Secret, SecretUrl
from tidegauge.alerts.message import Message, cut
from tidegauge.config.values import OneOrMany

LARGEST_BODY = 20_000
_TYPES = {
    "opened": "incident.opened",
    "worse": "incident.reminder",
    "reminder": "incident.reminder",
    "resolved": "incident.resolved",
    "passed": "run.passed",
    "digest": "digest",
}


class Webhook(Channel):
    style = "feed"
    summary_from = 100

    url: SecretUrl
    secret: OneOrMany[Secret] = Field(default_factory=list)
    """Several, while one replaces another."""
    headers: dict[str, Secret] = Field(default_factory=dict)

    @field_validator("secret")
    @classmethod
    def _keys(cls, secrets: list[SecretStr]) -> list[SecretStr]:
        try:
            if all(24 <= len(_key(secret)) <= 64 for secret in secrets):
                return secrets
        except ValueError:
            pass
        raise ValueError(
            "a secret is 24 to 64 bytes in base64. Make one: echo whsec_$(openssl rand -base64 32)"
        )

    @property
    def address(self) -> str:
        return self.url.get_secret_value()

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        body, now = _body(message), str(int(time.time()))
        headers = {name: value.get_secret_value() for name, value in self.headers.items()} | {
            "Content-Type": "application/json",
            "webhook-id": f"msg_{envelope.id}",
            "webhook-timestamp": now,
        }
        if self.secret:
            signed = f"msg_{envelope.id}.{now}.".encode() + body
            digests = (hmac.digest(_key(secret), signed, "sha256") for secret in self.secret)
            signatures = (f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
            headers["webhook-signature"] = " ".join(signatures)
        http.request("POST", self.address, content=body, headers=headers)
        return Receipt()


def _key(secret: SecretStr) -> bytes:
    return base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True)


def _body(message: Message) -> bytes:
    several_tables = message.table is None and message.event != "passed"
    head = {
        "type": "digest" if several_tables else _TYPES[message.event],
        "timestamp": message.time,
    }
    for items, length in ((100, 2000), (50, 500), (30, 500), (15, 500), (5, 200), (0, 200)):
        data = _trimmed(message.data | {"reason": message.event}, items, length)
        body = json.dumps(head | {"data": data}, separators=(",", ":")).encode()
        if len(body) <= LARGEST_BODY:
            break
    return body


def _trimmed(value: Any, items: int, length: int) -> Any:
    """With long text cut, and beside each list that is cut, a count such as `findings_left_out`."""
    if isinstance(value, str):
        return value if len(value) <= length else cut(value, length)
    if isinstance(value, list):
        return [_trimmed(item, items, length) for item in value[:items]]
    if not isinstance(value, dict):
        return value
    return {key: _trimmed(item, items, length) for key, item in value.items()} | {
        f"{key}_left_out": value.get(f"{key}_left_out", 0) + len(item) - items
        for key, item in value.items()
        if isinstance(item, list) and len(item) > items
    }
