"""Empties one destination's outbox, in order, so that a kill at any moment loses nothing."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tidegauge import wording
from tidegauge.alerts import batches
from tidegauge.alerts.batches import Batch
from tidegauge.alerts.channels.base import Envelope
from tidegauge.alerts.compose import Composer
from tidegauge.alerts.failures import LONGEST_WAIT, BusyError, DeliveryError, RefusedError
from tidegauge.alerts.message import Message
from tidegauge.alerts.routing import Destination
from tidegauge.alerts.sending import PATIENCE, Delivery, Sender
from tidegauge.store.outbox import Outbox, Sent

GIVE_UP_SECONDS = 7 * 86400
# One failure may be the message's fault. Two in a row are the channel's.
MOST_FAILURES = 2


@dataclass
class Courier:
    destination: Destination
    outbox: Outbox
    composer: Composer
    chart: Callable[[Message], bytes | None]
    _held: set[str] = field(default_factory=set)
    """The topics with a failed message, which their later ones must not overtake."""
    _failures: int = 0

    def preview(self) -> list[Delivery]:
        waiting = self.outbox.entries
        return [
            Delivery(self.destination.name, batch.message(self.composer), "due")
            for batch in batches.tried(waiting) + batches.untried(waiting, self.destination)
        ]

    def deliver(self) -> list[Delivery]:
        not_before = max((entry.not_before or 0 for entry in self.outbox.entries), default=0)
        wait = not_before - time.time()
        wait *= wait <= LONGEST_WAIT  # A longer one comes of a clock that was set back.
        sender = Sender(self.destination.name, self.destination.channel, wait)
        deliveries = []
        for batch in self._batches():
            message = batch.message(self.composer)
            if wait > PATIENCE or self._failures >= MOST_FAILURES:
                asked = f"it asked for {wording.duration(max(wait, 0))} more of quiet."
                reason = asked if wait > PATIENCE else "not tried, since the channel is failing."
                deliveries.append((batch, self._waits(message, reason)))
            elif self._held.isdisjoint(topic.id for topic in batch.topics):
                deliveries.append((batch, self._send(sender, batch, message)))
        waiting = {entry.id for entry in self.outbox.entries}
        self.outbox.note([_logged(*pair, waiting) for pair in deliveries])
        return [delivery for _, delivery in deliveries]

    def _batches(self) -> Iterator[Batch]:
        yield from batches.tried(self.outbox.entries)
        free = (e for e in self.outbox.entries if not e.topic or e.topic.id not in self._held)
        yield from batches.untried(free, self.destination)

    def _send(self, sender: Sender, batch: Batch, message: Message) -> Delivery:
        envelope = self._begin(batch, message)
        try:
            receipt = sender.send(message, envelope)
        except DeliveryError as error:
            return self._failed(batch, message, error)
        self._failures = 0
        self._finish(batch, envelope.thread, receipt.reference)
        return sender.outcome(message, receipt)

    def _begin(self, batch: Batch, message: Message) -> Envelope:
        for entry in batch.entries:
            entry.batch = batch.id
        for topic in batch.topics:
            topic.thread = topic.thread or batch.id
        self.outbox.update(batch.entries)
        threads = {topic.thread for topic in batch.topics}
        thread = (len(threads) == 1 and threads.pop()) or batch.id
        members = [topic for topic in self.outbox.topics if topic.thread == thread]
        ending = {e.topic.id for e in batch.entries if e.topic and e.message["event"] == "resolved"}
        drawn = any(entry.message["event"] in ("opened", "worse") for entry in batch.entries)
        return Envelope(
            batch.id,
            thread,
            reference=next((topic.reference for topic in members if topic.reference), None),
            closes=bool(ending) and all(t.state == "closed" or t.id in ending for t in members),
            chart=lambda: self.chart(message) if drawn else None,
        )

    def _finish(self, batch: Batch, thread: str | None, reference: str | None) -> None:
        members = [topic for topic in self.outbox.topics if thread and topic.thread == thread]
        for topic in members:
            topic.reference = reference or topic.reference
        for entry in batch.entries:
            if entry.topic and entry.message["event"] == "resolved":
                entry.topic.state = "closed"
        self.outbox.remove(batch.entries, batch.topics + members)

    def _failed(self, batch: Batch, message: Message, error: DeliveryError) -> Delivery:
        if not isinstance(error, RefusedError):
            self._failures += 1
        elif time.time() - batch.entries[0].queued_at > GIVE_UP_SECONDS:
            self._finish(batch, None, None)
            detail = f"{error} Given up after {wording.duration(GIVE_UP_SECONDS)}."
            return Delivery(self.destination.name, message, "failed", detail)
        if isinstance(error, BusyError) and error.wait is not None:
            self._failures = MOST_FAILURES
            batch.entries[0].not_before = time.time() + error.wait
            self.outbox.update(batch.entries)
        self._held.update(topic.id for topic in batch.topics)
        return self._waits(message, str(error))

    def _waits(self, message: Message, reason: str) -> Delivery:
        return Delivery(
            self.destination.name, message, "failed", f"{reason} It waits for the next run."
        )


def _logged(batch: Batch, delivery: Delivery, waiting: set[str]) -> Sent:
    message, ids = delivery.message, {entry.message["incident"] for entry in batch.entries}
    sent = Sent(delivery.destination, message.event, message.about, sorted(ids - {None}), "sent")
    if delivery.status == "failed":
        sent.status = "waiting" if batch.entries[0].id in waiting else "failed"
    sent.detail = delivery.detail
    return sent
