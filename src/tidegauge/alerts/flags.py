"""The flags of `monitor` as routes and filters."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from tidegauge.alerts.routing import Router
from tidegauge.config.alerts import Route, Selection
from tidegauge.config.load import validated
from tidegauge.config.values import listed
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.results import Kind

_KEYS = {"models": "tables"} | {key: key for key in Selection.model_fields}
# Elementary's words.
_STATUSES: dict[str, dict[str, Any]] = {
    "fail": {"severities": ["high", "critical"], "kinds": get_args(Kind)},
    "warn": {"severities": ["low", "medium"]},
    "error": {"kinds": "error"},
    "runtime error": {"kinds": "error"},
}


@dataclass(frozen=True)
class Flags:
    """Channels here are added to the config's routes. The other values apply to every route."""

    webhook: str | None = None
    webhook_secret: str | None = None
    slack_webhook: str | None = None
    slack_token: str | None = None
    slack_channel_name: str | None = None
    teams_webhook: str | None = None
    group_by: Literal["alert", "table"] | None = None
    group_alerts_threshold: int | None = None
    remind: str | None = None
    filters: list[str] = field(default_factory=list)
    excludes: list[str] = field(default_factory=list)
    override_tables: bool = False

    def router(self, routes: list[Route]) -> Router:
        router = Router(
            only=[_selections(text) for text in listed(self.filters)],
            never=[one for text in listed(self.excludes) for one in _selections(text)],
        )
        shared = {
            key: value
            for key in ("group_by", "group_alerts_threshold", "remind")
            if (value := getattr(self, key)) is not None
        }
        written = [route.model_dump(exclude_unset=True) for route in routes] + self._channels()
        for route in written:
            router.add(validated(Route, route | shared))
        return router

    def _channels(self) -> list[dict[str, Any]]:
        if (self.slack_token is None) != (self.slack_channel_name is None):
            raise TidegaugeError("--slack-token and --slack-channel-name go together. Give both.")
        secret = [] if self.webhook_secret is None else self.webhook_secret
        bot = {"token": self.slack_token, "channel": self.slack_channel_name}
        channels = (
            (self.webhook, "webhook", {"url": self.webhook, "secret": secret}),
            (self.slack_webhook, "slack", self.slack_webhook),
            (self.slack_token, "slack", bot),
            (self.teams_webhook, "teams", self.teams_webhook),
        )
        return [{kind: settings} for flag, kind, settings in channels if flag is not None]


def _selections(text: str) -> list[Selection]:
    """A filter such as `tags:finance,core`, as selections of which any will do."""
    key, _, rest = (part.strip() for part in text.partition(":"))
    values = [value.strip() for value in rest.split(",") if value.strip()]
    if key not in (*_KEYS, "statuses") or not values:
        hint = suggest(key, [*_KEYS, "statuses"]) if values else ""
        raise TidegaugeError(f'"{text}" is not a filter, such as tags:finance,core. {hint}'.strip())
    if key in _KEYS:
        return [validated(Selection, {_KEYS[key]: values})]
    if unknown := [value for value in values if value not in _STATUSES]:
        raise TidegaugeError(f'"{unknown[0]}" is not a status. {suggest(unknown[0], _STATUSES)}')
    return [validated(Selection, _STATUSES[value]) for value in values]
