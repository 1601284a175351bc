"""The ways a delivery fails. None of them loses the alert: it waits in the outbox."""

from tidegauge.errors import TidegaugeError

LONGEST_WAIT = 86400
"""The most seconds of quiet that a channel can ask for."""


class DeliveryError(TidegaugeError):
    """The channel takes nothing now, and asking again in this run would not help or is unsafe."""


class BusyError(DeliveryError):
    """Worth another try, after `wait` seconds if the service named a time."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class RefusedError(DeliveryError):
    """The service refuses this message, and may well take others."""
