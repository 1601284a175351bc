"""Which waiting alerts go out as one message."""

import hashlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from tidegauge.alerts.compose import Composer
from tidegauge.alerts.message import Message
from tidegauge.alerts.routing import Destination
from tidegauge.store.outbox import Entry, Topic


@dataclass
class Batch:
    id: str
    entries: list[Entry]

    @classmethod
    def of(cls, entries: list[Entry]) -> Batch:
        """The same entries get the same id, even where a kill lost the record of their try."""
        ids = "".join(entry.id for entry in entries)
        return cls(hashlib.sha256(ids.encode()).hexdigest()[:32], entries)

    @property
    def topics(self) -> list[Topic]:
        return [entry.topic for entry in self.entries if entry.topic]

    def message(self, composer: Composer) -> Message:
        stories = _grouped(self.entries, _topic)
        messages = [_latest([Message(**entry.message) for entry in story]) for story in stories]
        return messages[0] if len(messages) == 1 else composer.summary(messages)


def tried(entries: Iterable[Entry]) -> list[Batch]:
    """A message that may have arrived is repeated as it was, so that its id still fits."""
    groups = _grouped((entry for entry in entries if entry.batch), lambda entry: entry.batch)
    return [Batch(str(group[0].batch), group) for group in groups]


def untried(entries: Iterable[Entry], destination: Destination) -> list[Batch]:
    fresh = [entry for entry in entries if not entry.batch]
    alerts = [entry for entry in fresh if entry.topic]
    later: list[Entry] = []
    if destination.channel.style == "ticket":
        later = [entry for entry in alerts if entry.message["event"] != "opened"]
        alerts = [entry for entry in alerts if entry.message["event"] == "opened"]
    if destination.by_table:
        groups = _grouped(alerts, lambda entry: entry.message["table"])
    else:
        groups = _grouped(alerts, _topic if destination.channel.style == "chat" else id)
    others = [[entry] for entry in fresh if not entry.topic]
    if len(groups) >= destination.summary_from:
        groups = [alerts]
    batches = [Batch.of(group) for group in groups + others]
    # What follows an opening belongs on that opening's ticket.
    opening = {topic.id: batch.id for batch in batches for topic in batch.topics}
    tickets = _grouped(later, lambda e: e.topic and (e.topic.thread or opening.get(e.topic.id)))
    return batches + [Batch.of(group) for group in tickets]


def _topic(entry: Entry) -> str | None:
    return entry.topic.id if entry.topic else None


def _latest(story: list[Message]) -> Message:
    """The newest word on one problem, for a reader who has had none of the others."""
    first, last = story[0], story[-1]
    if first.event != "opened" or first is last:
        return last
    if last.event == "resolved":
        fault = story[-2]
        facts = {"Outcome": last.facts["Outcome"]} | fault.facts
        return replace(fault, event="resolved", label="Came and went", facts=facts, data=last.data)
    return replace(last, event="opened", label=last.severity.capitalize())


def _grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
