"""Sends one message, with the tries and waits that a run can afford."""

import random
from dataclasses import dataclass
from time import sleep
from typing import Literal

from tidegauge.alerts.channels.base import Channel, Envelope, Receipt
from tidegauge.alerts.failures import BusyError, DeliveryError
from tidegauge.alerts.message import Message
from tidegauge.errors import redact

TRIES = 3
PATIENCE = 30
"""Seconds that one run spends waiting on one busy channel."""


@dataclass(frozen=True)
class Delivery:
    """What became of one message."""

    destination: str
    message: Message
    status: Literal["sent", "failed", "due"]
    """`due` is what a dry run or a pilot would have sent."""
    detail: str | None = None
    reference: str | None = None
    """What the service calls it, such as a ticket's key."""


class Sender:
    def __init__(self, name: str, channel: Channel, first_wait: float = 0) -> None:
        self.name, self.channel = name, channel
        self._patience: float = PATIENCE
        self._pause = max(first_wait, 0)

    def send(self, message: Message, envelope: Envelope) -> Receipt:
        sleep(self._pause)
        self._pause = self.channel.pause
        for attempt in range(TRIES - 1):
            try:
                return self._try(message, envelope)
            except BusyError as error:
                backoff = random.uniform(0.5, 1) * 2**attempt
                wait = max(backoff if error.wait is None else error.wait, self.channel.pause)
                if wait > self._patience:
                    raise
                self._patience -= wait
                sleep(wait)
        return self._try(message, envelope)

    def _try(self, message: Message, envelope: Envelope) -> Receipt:
        try:
            return self.channel.send(message, envelope)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            # One service's odd answer must not end the deliveries to the others.
            raise DeliveryError(f"its answer made no sense ({type(error).__name__}).") from error

    def outcome(self, message: Message, receipt: Receipt) -> Delivery:
        detail = receipt.problem or receipt.note
        status: Literal["sent", "failed"] = "failed" if receipt.problem else "sent"
        return Delivery(self.name, message, status, detail and redact(detail), receipt.reference)

    def once(self, message: Message, envelope: Envelope) -> Delivery:
        """For a message that no outbox keeps."""
        try:
            return self.outcome(message, self.send(message, envelope))
        except DeliveryError as error:
            return Delivery(self.name, message, "failed", str(error))
