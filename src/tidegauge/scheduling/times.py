"""When a schedule falls due. The times depend on the clock alone, so all servers agree on them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import count
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from tidegauge.config.values import parse_duration
from tidegauge.errors import TidegaugeError

_MONDAY = datetime(2024, 1, 1)
_SHORTEST, _HOUR = timedelta(minutes=1), timedelta(hours=1)
_NAMED = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}


@dataclass(frozen=True, order=True)
class Schedule:
    text: str
    zone: str
    rule: str | timedelta = field(compare=False)
    """A cron expression or an interval."""

    def after(self, moment: datetime) -> datetime:
        """The first time later than `moment`, in UTC."""
        return next(time for time in self._times(moment, 1) if time > moment)

    def latest(self, moment: datetime) -> datetime:
        """The last time at or before `moment`, in UTC."""
        time = next(time for time in self._times(moment, -1) if time <= moment)
        # Walking back by the wall clock can miss times around a change of the clocks.
        while (following := self.after(time)) <= moment:
            time = following
        return time

    def _times(self, moment: datetime, direction: int) -> Iterator[datetime]:
        zone, rule = ZoneInfo(self.zone), self.rule
        local = moment.astimezone(zone)
        if isinstance(rule, str):
            times: Iterator[datetime] = CronSim(rule, local, reverse=direction < 0)
        else:
            # Short intervals count elapsed time; longer ones keep their time of day.
            origin = _MONDAY.replace(tzinfo=zone)
            origin = origin.astimezone(UTC) if rule <= _HOUR else origin
            times = (origin + n * rule for n in count((local - origin) // rule, direction))
        return (time.astimezone(UTC) for time in times)


@lru_cache(maxsize=4096)
def parse_schedule(text: str, zone: str = "UTC") -> Schedule:
    """A five-field cron expression, or an interval such as `1h`, in an IANA time zone."""
    text = " ".join(text.lower().split())
    try:
        schedule = Schedule(text, zone, _rule(_NAMED.get(text.removeprefix("@"), text)))
        schedule.after(_MONDAY.replace(tzinfo=UTC))
    except (CronSimError, ValueError, StopIteration) as error:
        cause = str(error).lower() or "it never comes"
    except KeyError, OSError:
        raise TidegaugeError(f'"{zone}" is not an IANA time zone, such as Europe/Paris.') from None
    else:
        return schedule
    raise TidegaugeError(
        f'"{text}" is not a schedule: {cause}. Write an interval such as 30m or 6h, or cron\'s '
        'five fields (minute, hour, day, month, weekday), such as "0 7 * * mon-fri".'
    )


def _rule(text: str) -> str | timedelta:
    if len(text.split()) == 5:
        return text
    try:
        interval = parse_duration(text.removeprefix("every "))
    except ValueError:
        raise ValueError("it is neither a length of time nor five fields") from None
    if interval < _SHORTEST:
        raise ValueError("the shortest interval is a minute")
    return interval
