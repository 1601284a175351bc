"""Google Chat, through a space's webhook."""

from html import escape
from typing import Any

import httpx

from tidegauge.alerts import http
from tidegauge.alerts.channels.base import Channel, Envelope, Receipt, SecretUrl
from tidegauge.alerts.message import Message

LARGEST_BODY = 24_000


class GoogleChat(Channel):
    pause = 1

    url: SecretUrl

    @property
    def address(self) -> str:
        return self.url.get_secret_value()

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        options = {
            "messageReplyOption": "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD",
            "requestId": envelope.id,
        }
        body = message.fitted(_body, LARGEST_BODY) | {"thread": {"threadKey": envelope.thread}}
        http.request("POST", str(httpx.URL(self.address).copy_merge_params(options)), json=body)
        return Receipt()


def _body(message: Message) -> dict[str, Any]:
    lines = [f"<b>{escape(message.title)}</b>"]
    lines += [f"<b>{name}:</b> {escape(value)}" for name, value in message.facts.items()]
    lines += map(escape, message.listing)
    widgets: list[dict[str, Any]] = [{"textParagraph": {"text": "<br>".join(lines)}}]
    if buttons := [
        {"text": name, "onClick": {"openLink": {"url": url}}} for name, url in message.links.items()
    ]:
        widgets.append({"buttonList": {"buttons": buttons}})
    return {
        # Outside a card, entities are not decoded and <users/all> pings everyone.
        "fallbackText": message.title.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}"),
        "cardsV2": [{"cardId": "alert", "card": {"sections": [{"widgets": widgets}]}}],
    }
