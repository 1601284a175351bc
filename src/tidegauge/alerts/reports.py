"""Sends the report through a channel."""

from datetime import datetime

from tidegauge.alerts.channels.base import Envelope, File
from tidegauge.alerts.compose import Composer
from tidegauge.alerts.message import Message
from tidegauge.alerts.routing import Destination, Router
from tidegauge.alerts.sending import Delivery, Sender
from tidegauge.config.alerts import AlertSettings
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.store.outbox import new_id


def recipients(router: Router, name: str, has_link: bool) -> list[Destination]:
    """The routes with this name, or of this channel."""
    names = {
        destination.key: {n for route in destination.routes for n in (route.name, route.channel[0])}
        for destination in router.destinations.values()
    }
    if not (chosen := [router.destinations[key] for key in names if name in names[key]]):
        hint = suggest(name, sorted(n for known in names.values() for n in known if n))
        raise TidegaugeError(f'No route of `alerts` is called "{name}". {hint or "Add one."}')
    for destination in chosen:
        channel = destination.channel
        if channel.style != "chat" or not (channel.takes_files or has_link):
            raise TidegaugeError(
                f"{destination.name} cannot take a file. Use email or a Slack token, or upload "
                "the report and give a chat its --report-url."
            )
    return chosen


def announcement(headline: str, url: str | None, now: datetime) -> Message:
    links = Composer(AlertSettings.model_construct(report_url=url), "", now).links()
    return Message("report", "Report", headline, now.isoformat(), links=links).shortened()


def post(destination: Destination, message: Message, report: File | None) -> Delivery:
    id, channel = new_id(), destination.channel
    envelope = Envelope(id, id, report=report if channel.takes_files else None)
    return Sender(destination.name, channel).once(message, envelope)
