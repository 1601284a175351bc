"""Slack. A bot token adds a choice of channel, threads, mentions by email address and files."""

import html
import re
from contextlib import suppress
from typing import Any, Self

import orjson
from pydantic import Field, PrivateAttr, model_validator

from tidegauge.alerts import http
from tidegauge.alerts.channels import base
from tidegauge.alerts.channels.base import Channel, Envelope, File, Receipt
from tidegauge.alerts.failures import BusyError, DeliveryError, RefusedError
from tidegauge.alerts.message import Message, cut

# Slack's documents give no total, but it refuses blocks of about 13,000 characters.
LARGEST_BODY = 11_000
_BUSY = ("ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable")
_REFUSED = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long")
_ADVICE = {
    "invalid_auth": "Check the token.",
    "not_in_channel": "Invite the app to the channel.",
    "channel_not_found": "Check the channel's name, and invite the app to it.",
    "missing_scope": "The app needs chat:write, and files:write for charts and reports.",
}


class Slack(Channel):
    shorthand = "webhook"
    pause = 1

    webhook: base.SecretUrl | None = None
    token: base.Secret | None = None
    channel: base.Text | None = None
    mentions: dict[str, str] = Field(default_factory=dict)
    """The member or group id of each owner."""
    api_url: base.Url = "https://slack.com/api"

    _members: dict[str, str] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.token and self.channel and not self.webhook) and (
            self.token or not self.webhook
        ):
            raise ValueError("give either a webhook URL, or a token and a channel")
        return self

    @property
    def address(self) -> str:
        return self.webhook.get_secret_value() if self.webhook else self.place

    @property
    def place(self) -> str:
        return f"#{self.channel.lstrip('#')}" if self.token and self.channel else ""

    @property
    def takes_files(self) -> bool:
        return self.token is not None

    def redirected(self, channel: str) -> Self | None:
        return self.model_copy(update={"channel": channel}) if self.token else None

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        body = message.fitted(self._body, LARGEST_BODY)
        if self.webhook:
            http.request("POST", self.address, json=body)
            return Receipt()
        body |= {"channel": self.channel, "unfurl_links": False, "unfurl_media": False}
        if envelope.reference:
            body |= {"thread_ts": envelope.reference, "reply_broadcast": True}
        posted = self._call("chat.postMessage", json=body)
        thread = envelope.reference or posted["ts"]
        # The message is out, so nothing below may have it sent again.
        try:
            if file := envelope.report or ((png := envelope.chart()) and File("chart.png", png)):
                self._upload(file, posted["channel"], thread)
        except DeliveryError as error:
            if envelope.report:
                return Receipt(thread, problem=f"the report was not attached: {error}")
            return Receipt(thread, note=f"the chart was not attached: {error}")
        return Receipt(thread)

    def _body(self, message: Message) -> dict[str, Any]:
        blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(message.title, 150)}]
        sections = [""]
        for line in (_escaped(line, 2900) for line in message.details):
            if len(sections[-1]) + len(line) > 2900:
                sections.append("")
            sections[-1] += line + "\n"
        blocks += [_section("plain_text", text.strip(), emoji=False) for text in sections if text]
        links = [f"<{html.escape(url)}|{name}>" for name, url in message.links.items()]
        if links:
            blocks.append(_section("mrkdwn", "  ·  ".join(links), verbatim=True))
        if people := [m for m in map(self._mention, message.mentions) if m]:
            # Slack finds a bare @handle only in text that is not verbatim.
            verbatim = all(person.startswith("<") for person in people)
            blocks.append(_section("mrkdwn", " ".join(people), verbatim=verbatim))
        return {"text": _escaped(message.title, 1000), "mrkdwn": False, "blocks": blocks}

    def _mention(self, person: str) -> str | None:
        name = self.mentions.get(person) or self._member(person) or person
        if found := re.fullmatch(r"@?([UWS](?=.*\d)[A-Z0-9]{2,20})", name):
            return f"<!subteam^{found[1]}>" if found[1][0] == "S" else f"<@{found[1]}>"
        handle = re.fullmatch(r"@(?!(channel|here|everyone)\b)[\w.-]{1,80}", name, re.IGNORECASE)
        return name if handle else None

    def _member(self, email: str) -> str | None:
        if self.token and "@" in email[1:] and email not in self._members:
            self._members[email] = ""
            with suppress(DeliveryError):  # The alert names the address in any case.
                found = self._call("users.lookupByEmail", "GET", params={"email": email})
                self._members[email] = found["user"]["id"]
        return self._members.get(email)

    def _upload(self, file: File, channel: str, thread: str) -> None:
        size = {"filename": file.name, "length": len(file.content)}
        slot = self._call("files.getUploadURLExternal", data=size)
        http.request("POST", slot["upload_url"], content=file.content)
        files = orjson.dumps([{"id": slot["file_id"], "title": file.name}]).decode()
        where = {"files": files, "channel_id": channel, "thread_ts": thread}
        self._call("files.completeUploadExternal", data=where)

    def _call(self, name: str, method: str = "POST", **options: Any) -> Any:
        assert self.token
        headers = {"Authorization": f"Bearer {self.token.get_secret_value()}"}
        response = http.request(method, f"{self.api_url}/{name}", headers=headers, **options)
        if http.field(response, "ok"):
            return response.json()
        error = str(http.field(response, "error"))
        kind = BusyError if error in _BUSY else RefusedError if error in _REFUSED else DeliveryError
        raise kind(f"{error}. {_ADVICE.get(error, '')}".strip())


def _escaped(text: str, limit: int) -> str:
    length = limit
    while len(escaped := html.escape(cut(text, length), quote=False)) > limit:
        length = length * 3 // 4
    return escaped


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text, limit), "emoji": False}


def _section(kind: str, text: str, **options: bool) -> dict[str, Any]:
    return {"type": "section", "text": {"type": kind, "text": text, **options}}
