"""What a channel is: its settings, and how it sends one message."""

import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, SecretStr, model_validator

from tidegauge.alerts.message import Message
from tidegauge.config.values import Model
from tidegauge.errors import keep_secret


def _given(value: Any) -> str:
    text = "" if value is None else str(value).strip()
    if unset := re.search(r"\$\{(\w+)\}", text):
        raise ValueError(f"the environment variable {unset[1]} is not set. Export it")
    if not text:
        raise ValueError("it is empty. If it comes from an environment variable, set that")
    return text


def web_address(value: Any) -> str:
    url = _given(value)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise ValueError("this is not a web address. Give the whole URL, from https:// on")
    return url


def _kept(secret: SecretStr) -> SecretStr:
    keep_secret(secret.get_secret_value())
    return secret


Text = Annotated[str, BeforeValidator(_given)]
Url = Annotated[str, BeforeValidator(web_address), AfterValidator(lambda url: url.rstrip("/"))]
Secret = Annotated[SecretStr, BeforeValidator(_given), AfterValidator(_kept)]
SecretUrl = Annotated[SecretStr, BeforeValidator(web_address), AfterValidator(_kept)]


class File(NamedTuple):
    name: str
    content: bytes


@dataclass(frozen=True)
class Envelope:
    id: str
    """Hexadecimal, and the same on every try of one message."""
    thread: str
    """The id of the message that opened the conversation."""
    reference: str | None = None
    """What the service called that conversation: a Slack thread, a ticket."""
    closes: bool = False
    """Every incident of the conversation is now resolved."""
    chart: Callable[[], bytes | None] = lambda: None
    """Draws a PNG. That takes a while, so only the channels that show one call it."""
    report: File | None = None

    @property
    def opens(self) -> bool:
        return self.id == self.thread


class Receipt(NamedTuple):
    reference: str | None = None
    note: str | None = None
    """An extra that did not work, such as the chart."""
    problem: str | None = None
    """Who was not reached. The others were, so the message is not sent again."""


class Channel(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    shorthand: ClassVar[str] = "url"
    """The setting that a bare value stands for."""
    style: ClassVar[Literal["chat", "ticket", "feed"]] = "chat"
    """People read a chat, a ticket stays open until it is closed, and a program reads a feed."""
    summary_from: ClassVar[int] = 5
    most_messages: ClassVar[int | None] = None
    """In one run, whatever the route says."""
    pause: ClassVar[float] = 0
    """Seconds between two messages."""

    @model_validator(mode="before")
    @classmethod
    def _short(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {cls.shorthand: value}

    @property
    @abstractmethod
    def address(self) -> str:
        """What tells this destination from others. Only its hash is kept."""

    @property
    def place(self) -> str:
        """The part of the address that may be shown."""
        return ""

    @property
    def takes_files(self) -> bool:
        return False

    def redirected(self, channel: str) -> Self | None:
        """This channel for a table that names its own, if the service can do that."""
        return None

    @abstractmethod
    def send(self, message: Message, envelope: Envelope) -> Receipt:
        """Raises `DeliveryError`. A `BusyError` has it called again, so it must be safe to."""
