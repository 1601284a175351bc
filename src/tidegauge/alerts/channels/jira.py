"""Jira issues: on Cloud with a user and an API token, on Data Center with a token alone."""

import re
from typing import Any, Literal

import httpx
from pydantic import Field

from tidegauge.alerts import http
from tidegauge.alerts.channels.base import Channel, Envelope, Receipt, Secret, Text, Url
from tidegauge.alerts.failures import BusyError, DeliveryError, RefusedError
from tidegauge.alerts.message import Message, cut

LARGEST_TEXT = 30_000


class Jira(Channel):
    style = "ticket"
    summary_from = 10

    url: Url
    project: Text
    token: Secret
    user: Text | None = None
    edition: Literal["cloud", "data_center"] | None = None
    issue_type: str = "Task"
    fields: dict[str, Any] = Field(default_factory=dict)
    """More fields of a new issue, as the project requires."""
    transition: str | None = None
    """The name of the transition that closes an issue. Any to a done status if left out."""

    @property
    def address(self) -> str:
        return f"{self.url} {self.project}"

    @property
    def place(self) -> str:
        return self.project

    @property
    def cloud(self) -> bool:
        return self.edition == "cloud" if self.edition else self.user is not None

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        label = f"tidegauge-{envelope.thread}"
        issue = envelope.reference or self._find(label)
        if issue and envelope.opens:
            return Receipt(issue)
        text = message.fitted(_document if self.cloud else _markup, LARGEST_TEXT)
        if issue:
            # Closing comes first: unlike a comment, it can be repeated.
            if envelope.closes:
                self._close(issue)
            path, body = f"issue/{issue}/comment", {"body": text}
            if self._call("POST", path, json=body, allow=404, ticket=True).is_success:
                return Receipt(issue)
        if message.event == "resolved":
            return Receipt(note="its issue no longer exists.")
        fields = self.fields | {
            "project": {"key": self.project},
            "issuetype": {"name": self.issue_type},
            "summary": cut(message.title, 255),
            "description": text,
            "labels": [*self.fields.get("labels", []), "tidegauge", label],
        }
        try:
            return Receipt(http.field(self._call("POST", "issue", json={"fields": fields}), "key"))
        except BusyError as error:
            if error.wait is not None:
                raise
            # The issue may exist all the same, and search takes a while to show it.
            raise DeliveryError(str(error)) from None

    def _find(self, label: str) -> str | None:
        query = {"jql": f'labels = "{label}"', "fields": "labels"}
        found = self._call("GET", "search/jql" if self.cloud else "search", params=query)
        return next((issue["key"] for issue in http.field(found, "issues")), None)

    def _close(self, issue: str) -> None:
        query = {"fields": "status", "expand": "transitions"}
        found = self._call("GET", f"issue/{issue}", params=query, allow=404)
        if found.status_code == 404 or _done(http.field(found, "fields", "status")):
            return
        transitions = http.field(found, "transitions")
        wanted = (self.transition or "done").casefold()
        named = [t for t in transitions if t["name"].casefold() == wanted]
        done = [] if self.transition else [t for t in transitions if _done(t["to"])]
        if not (choices := named or done):
            names = ", ".join(t["name"] for t in transitions) or "none is open to this user"
            raise RefusedError(
                f"cannot close {issue}. Set `transition` to one of its own: {names}."
            )
        choice = {"transition": {"id": choices[0]["id"]}}
        self._call("POST", f"issue/{issue}/transitions", json=choice, ticket=True)

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        token = self.token.get_secret_value()
        if self.user:
            options["auth"] = self.user, token
        else:
            options["headers"] = {"Authorization": f"Bearer {token}"}
        url = f"{self.url}/rest/api/{3 if self.cloud else 2}/{path}"
        return http.request(method, url, **options)


def _done(status: dict[str, Any]) -> bool:
    return bool(status["statusCategory"]["key"] == "done")


def _document(message: Message) -> Any:
    nodes: list[dict[str, Any]] = [{"text": line} for line in [message.title, *message.details]]
    nodes += [
        {"text": name, "marks": [{"type": "link", "attrs": {"href": url}}]}
        for name, url in message.links.items()
    ]
    content = [{"type": "paragraph", "content": [{"type": "text", **node}]} for node in nodes]
    return {"type": "doc", "version": 1, "content": content}


def _markup(message: Message) -> Any:
    text = re.sub(r"(?i)\{(?=noformat)", "{ ", "\n".join([message.title, *message.details]))
    links = "".join(f"\n[{name}|{url}]" for name, url in message.links.items())
    return f"{{noformat}}\n{text}\n{{noformat}}{links}"
