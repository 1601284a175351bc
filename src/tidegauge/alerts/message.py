"""The one message that every channel renders. All its text is plain, and none of it is trusted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import orjson

from tidegauge import wording
from tidegauge.results import SEVERITIES, Severity

Event = Literal["opened", "worse", "reminder", "resolved", "passed", "digest", "report"]

LONGEST_TEXT = 500
MOST_LINES = 30


@dataclass(frozen=True)
class Message:
    event: Event
    label: str
    """What happened, such as `High` or `Resolved`."""
    about: str
    time: str
    """The run's time, in ISO form."""
    severity: Severity = "low"
    table: str | None = None
    incident: int | None = None
    facts: dict[str, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    """Findings, or the incidents of a summary. The worst come first."""
    left_out: int = 0
    """How many more lines there would have been."""
    links: dict[str, str] = field(default_factory=dict)
    mentions: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    """The same for programs, as JSON values."""

    @property
    def title(self) -> str:
        return f"[{self.label}] {self.about}"

    @property
    def weight(self) -> tuple[bool, int]:
        return self.event != "resolved", SEVERITIES.index(self.severity)

    @property
    def listing(self) -> list[str]:
        more = [f"… and {self.left_out:,} more"] if self.left_out else []
        return [f"• {line}" for line in self.lines] + more

    @property
    def details(self) -> list[str]:
        return [f"{name}: {value}" for name, value in self.facts.items()] + self.listing

    @property
    def text(self) -> str:
        """Everything but the title."""
        return "\n".join(self.details + [f"{name}: {url}" for name, url in self.links.items()])

    def shortened(self, lines: int = MOST_LINES, length: int = LONGEST_TEXT) -> Self:
        return replace(
            self,
            about=cut(self.about, min(length, 200)),
            facts={name: cut(value, length) for name, value in self.facts.items()},
            lines=[cut(line, length) for line in self.lines[:lines]],
            left_out=self.left_out + len(self.lines[lines:]),
        )

    def ever_shorter(self) -> Iterator[Self]:
        for lines, length in ((30, 500), (20, 300), (10, 200), (5, 120), (3, 60), (0, 40)):
            yield self.shortened(lines, length)
        yield replace(self.shortened(0, 40), links={}, mentions=[])

    def fitted[T](self, build: Callable[[Self], T], limit: int) -> T:
        """The fullest body from `build` that takes at most `limit` bytes as JSON."""
        for message in self.ever_shorter():
            body = build(message)
            if len(orjson.dumps(body)) <= limit:
                break
        return body


def cut(text: str, length: int) -> str:
    """One line of at most `length` characters, which says how much is missing if there is room."""
    shown = wording.printable(text[: length + 1]).encode(errors="replace").decode()
    if len(shown) <= length:
        return shown
    missing = len(text) - (length - 32)
    if length < 100 or missing < 100:
        return shown[: length - 1] + "…"
    return f"{shown[: length - 32]}… ({missing:,} more characters)"
