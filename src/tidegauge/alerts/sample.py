"""A made-up alert, for trying a channel."""

from dataclasses import replace
from datetime import datetime, time
from functools import cache

import numpy as np

from tidegauge.alerts.channels.base import Envelope
from tidegauge.alerts.compose import Composer
from tidegauge.alerts.message import Event, Message
from tidegauge.alerts.problems import Problem
from tidegauge.alerts.routing import Destination
from tidegauge.alerts.sending import Delivery, Sender
from tidegauge.render.charts import png, series_spec
from tidegauge.results import Finding, Incident, Segment, Series, SeriesKey, TableResult
from tidegauge.store.outbox import new_id

OBSERVED, EXPECTED, LOWER, UPPER = 450, 990, 905, 1080


def send_sample(composer: Composer, destination: Destination) -> list[Delivery]:
    """A ticket or page is closed again at once."""
    sender, thread = Sender(destination.name, destination.channel), new_id()
    opening = Envelope(thread, thread, chart=lambda: _chart(composer.now))
    sent = [sender.once(_message(composer, "opened"), opening)]
    if destination.channel.style == "ticket" and sent[0].status == "sent":
        closing = Envelope(new_id(), thread, sent[0].reference, closes=True)
        sent.append(sender.once(_message(composer, "resolved"), closing))
    return sent


def _message(composer: Composer, event: Event) -> Message:
    title, day = "A test of this channel", datetime.combine(composer.now, time())
    drop = Finding("volume", "row_count", title, bucket=day, rows=EXPECTED - OBSERVED)
    drop = replace(drop, observed=OBSERVED, expected=EXPECTED, lower=LOWER, upper=UPPER)
    drop.advice = "None. This is a sample from `tidegauge monitor --test`."
    incident = Incident(0, "sample", title, "low", [drop], composer.now)
    incident.segments = [Segment("platform", "ios")]
    incident.state = "resolved" if event == "resolved" else "open"
    message = composer.about(Problem(TableResult("sample", "warn", every="day"), incident), event)
    label = "Test resolved" if event == "resolved" else "Test"
    return replace(message, label=label, links=composer.links(), data=message.data | {"test": True})


@cache
def _chart(now: datetime) -> bytes:
    back = np.arange(28)[::-1]
    days = (np.datetime64(now.date()) - back.astype("timedelta64[D]")).astype("datetime64[s]")
    values = np.where(back, EXPECTED + 30 * np.sin(back), OBSERVED)
    expected, lower, upper = (np.full(len(back), float(n)) for n in (EXPECTED, LOWER, UPPER))
    key, lines = SeriesKey(None, "row_count"), (values, expected, lower, upper)
    return png(series_spec(Series("", key, "Row count", "count", "day", days, *lines, back == 0)))
