"""Microsoft Teams, through a Workflows webhook. It answers 202 even to a card that it drops."""

import re
from typing import Any

from tidegauge.alerts import http
from tidegauge.alerts.channels.base import Channel, Envelope, Receipt, SecretUrl
from tidegauge.alerts.message import Message

LARGEST_BODY = 24_000


class Teams(Channel):
    most_messages = 25

    url: SecretUrl

    @property
    def address(self) -> str:
        return self.url.get_secret_value()

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        http.request("POST", self.address, json=message.fitted(_body, LARGEST_BODY))
        return Receipt()


def _body(message: Message) -> dict[str, Any]:
    color = "Good" if message.event in ("resolved", "passed") else "Attention"
    body = [_line(_run(message.title, weight="Bolder", size="Medium", color=color))]
    body += [_line(_run(f"{k}: ", weight="Bolder"), _run(v)) for k, v in message.facts.items()]
    body += [_line(_run(line)) for line in message.listing]
    people = [
        {"type": "mention", "text": f"<at>{name}</at>", "mentioned": {"id": name, "name": name}}
        for name in message.mentions
        if re.fullmatch(r"[\w.+'-]+@[\w.-]+", name)
    ]
    if people:
        text = " ".join(str(person["text"]) for person in people)
        body.append({"type": "TextBlock", "text": text, "wrap": True})
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": body,
        "actions": [
            {"type": "Action.OpenUrl", "title": name, "url": url}
            for name, url in message.links.items()
        ],
        "msteams": {"width": "Full", "entities": people},
    }
    kind = "application/vnd.microsoft.card.adaptive"
    attachment = {"contentType": kind, "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _line(*runs: dict[str, str]) -> dict[str, Any]:
    return {"type": "RichTextBlock", "spacing": "Small", "inlines": runs}


def _run(text: str, **style: str) -> dict[str, str]:
    # A TextRun renders no Markdown, but it does evaluate {{DATE(…)}} and {{TIME(…)}}.
    return {"type": "TextRun", "text": re.sub(r"\{(?=\{)", "{ ", text), **style}
