"""What is known of each bucket apart from its value."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property, lru_cache
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from tidegauge.detector.verdicts import Floats, Indices, Mask
from tidegauge.errors import TidegaugeError

Times = NDArray[np.datetime64]

HOUR, DAY, WEEK, MONTH = 3600, 86400, 604800, 2592000
_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday
A_DAY, A_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
_DAYS_IN_MONTH = 365.25 / 12


class Span(Protocol):
    @property
    def start(self) -> date | datetime: ...
    @property
    def end(self) -> date | datetime | None: ...


@dataclass(frozen=True, eq=False)
class Calendar:
    starts: Times
    """Wall-clock times, in the order they happened: an hour repeats when clocks go back."""
    step: int
    """A bucket's nominal length in seconds; a month counts 30 days."""
    holidays: str | None
    exposure: Floats
    """Each bucket's real length over the nominal one. Counts grow with it."""
    events: Mask
    excluded: Mask

    @classmethod
    def of(
        cls,
        starts: Times,
        step: int,
        *,
        holidays: str | None = None,
        exposure: Floats | None = None,
        events: Mask | None = None,
        excluded: Mask | None = None,
    ) -> Self:
        nowhere = np.zeros(len(starts), bool)
        return cls(
            np.asarray(starts, "datetime64[s]"),
            int(step),
            holidays,
            np.ones(len(starts)) if exposure is None else np.asarray(exposure, float),
            nowhere if events is None else np.asarray(events, bool),
            nowhere if excluded is None else np.asarray(excluded, bool),
        )

    @cached_property
    def holiday(self) -> Mask:
        """The buckets of a day or less that fall on a public holiday."""
        return self._holiday_in(0) & (self.step <= DAY)

    def _holiday_in(self, days: int) -> Mask:
        dates, day = self.days
        return holiday_mask(dates + days * A_DAY, self.holidays)[day]

    def _turn_of_year_in(self, days: int) -> Mask:
        """From 23 December to 2 January."""
        dates, day = self.days
        moved = dates + (days + 9) * A_DAY
        return np.asarray((moved - moved.astype("datetime64[Y]")).astype(int) <= 10)[day]

    @cached_property
    def seconds(self) -> Indices:
        return self.starts.astype(np.intp)

    @cached_property
    def weekday(self) -> Indices:
        """Monday is 0."""
        return (self.seconds // DAY + _EPOCH_WEEKDAY) % 7

    @cached_property
    def hour(self) -> Indices:
        return self.seconds % DAY // HOUR

    @cached_property
    def days(self) -> tuple[Times, Indices]:
        """The dates, and which one each bucket is on. Date arithmetic is slow on every minute."""
        numbers = self.seconds // DAY
        begins = np.diff(numbers, prepend=numbers[:1] - 1) != 0
        return numbers[begins].astype("datetime64[D]"), np.cumsum(begins) - 1

    @cached_property
    def near_holiday(self) -> Mask:
        """Holidays, the days beside them and the turn of the year; or the weeks that hold one."""
        if self.step > WEEK:
            return np.zeros(len(self.starts), bool)
        held = range(max(self.step // DAY, 1))
        holidays = map(self._holiday_in, (-1, 0, 1) if self.step <= DAY else held)
        return np.asarray(np.any([*holidays, *map(self._turn_of_year_in, held)], axis=0))

    @cached_property
    def day_off(self) -> Mask:
        """Holidays, and days that many take off: up to the weekend, and at the turn of the year."""
        monday = (self.weekday == 0) & self._holiday_in(1)
        friday = (self.weekday == 4) & self._holiday_in(-1)
        taken = monday | friday | self._turn_of_year_in(0)
        return np.asarray(self.holiday | taken & (DAY % self.step == 0))

    @cached_property
    def long_weekend(self) -> Mask:
        """Saturdays and Sundays that a holiday on the Friday or the Monday lengthens."""
        saturday = (self.weekday == 5) & (self._holiday_in(-1) | self._holiday_in(2))
        sunday = (self.weekday == 6) & (self._holiday_in(-2) | self._holiday_in(1))
        return np.asarray((saturday | sunday) & (DAY % self.step == 0))

    @cached_property
    def per_day(self) -> int:
        return max(DAY // self.step, 1)

    @cached_property
    def cycle(self) -> int:
        """The buckets in a week or, for weeks and months, a year; 0 where they do not fit one."""
        if DAY % self.step == 0:
            return WEEK // self.step
        return {WEEK: 52, MONTH: 12}.get(self.step, 0)

    @cached_property
    def position(self) -> Indices:
        """Each bucket's number on the wall clock, so that 09:00 follows 09:00 across a change."""
        if self.step == MONTH:
            days = (self.seconds - self.seconds[0]) / DAY
            return np.asarray(np.round(days / _DAYS_IN_MONTH), np.intp)
        return np.asarray((self.seconds - self.seconds[0] + self.step // 2) // self.step)

    def back(self, stride: int, times: int = 1, *, first: int = 1) -> list[int | Indices]:
        """1, 2, … `times` strides before each bucket, for `pick`."""
        return [self._back(stride * n) for n in range(first, first + times)]

    def _back(self, steps: int) -> int | Indices:
        if self._is_even:
            return steps
        if steps not in self._columns:
            self._columns[steps] = self.find(self.position - steps)
        return self._columns[steps]

    def find(self, positions: Indices) -> Indices:
        if self._is_even:
            return np.where((positions >= 0) & (positions < len(self.starts)), positions, -1)
        found = np.searchsorted(self._reached, positions).clip(max=len(self.starts) - 1)
        return np.where(self.position[found] == positions, found, -1)

    def last_before(self, positions: Indices) -> Indices:
        """The last column before each position, whether or not there are gaps; -1 for none."""
        if self._is_even:
            return np.asarray(positions.clip(0, len(self.starts)) - 1)
        return np.searchsorted(self._reached, positions) - 1

    @cached_property
    def _is_even(self) -> bool:
        """With no gap and no repeat, a position is a column."""
        return np.array_equal(self.position, np.arange(len(self.starts)))

    @cached_property
    def _reached(self) -> Indices:
        return np.maximum.accumulate(self.position)

    @cached_property
    def _columns(self) -> dict[int, Indices]:
        return {}


def holiday_mask(starts: Times, holidays: str | None) -> Mask:
    """Which times fall on a public holiday of a country or region, such as US or DE-BY."""
    days = np.asarray(starts, "datetime64[D]")
    if not holidays or not len(days):
        return np.zeros(len(days), bool)
    years = np.unique(days.astype("datetime64[Y]")).astype(int) + 1970
    return np.isin(days, np.concatenate([_holidays_in(holidays, int(year)) for year in years]))


@lru_cache(maxsize=512)
def _holidays_in(code: str, year: int) -> Times:
    import holidays

    country, _, region = code.strip().upper().replace("_", "-").partition("-")
    try:
        days = holidays.country_holidays(country, subdiv=region or None, years=year)
    except NotImplementedError:
        raise TidegaugeError(
            f'There is no holiday calendar "{code}". '
            "Give an ISO country code, with a region if needed, such as US, GB or DE-BY."
        ) from None
    return np.array(list(days), "datetime64[D]")


def period_mask(starts: Times, step: int, periods: Iterable[Span]) -> Mask:
    """Which buckets overlap any of the periods. A date covers its whole day."""
    starts = np.asarray(starts, "datetime64[s]")
    mask = np.zeros(len(starts), bool)
    if not len(starts):
        return mask
    if step == MONTH and (starts == starts.astype("datetime64[M]")).all():
        ends = (starts.astype("datetime64[M]") + A_MONTH).astype("datetime64[s]")
    else:
        ends = starts + np.timedelta64(step, "s")
    for period in periods:
        last = period.end or period.start
        rest = np.timedelta64(0 if isinstance(last, datetime) else DAY - 1, "s")
        repeat = getattr(period, "repeat", None)
        firsts, lasts = _occurrences(_moment(period.start), _moment(last), repeat, starts)
        latest = np.searchsorted(firsts, ends) - 1
        mask |= (latest >= 0) & (lasts[latest] + rest >= starts)
    return mask


def _moment(when: date | datetime) -> np.datetime64:
    return np.datetime64(when.replace(tzinfo=None) if isinstance(when, datetime) else when, "s")


def _occurrences(
    first: np.datetime64, last: np.datetime64, repeat: str | None, starts: Times
) -> tuple[Times, Times]:
    """The first and last moments of a period's repeats, before and after it, around `starts`."""
    if repeat is None:
        return np.array([first]), np.array([last])
    unit, stride = {"weekly": ("D", 7), "monthly": ("M", 1), "yearly": ("M", 12)}[repeat]
    marks = np.array([starts.min(), starts.max(), first, last]).astype(f"datetime64[{unit}]")
    low, high, begun, ended = marks.astype(int)
    moves = np.arange((low - ended) // stride - 1, (high - begun) // stride + 3) * stride
    if unit == "D":
        return first + moves.astype("timedelta64[D]"), last + moves.astype("timedelta64[D]")
    return _months_later(first, moves), _months_later(last, moves)


def last_days(months: Times) -> Times:
    return np.asarray((months + A_MONTH).astype("datetime64[D]") - A_DAY)


def _months_later(moment: np.datetime64, months: Indices) -> Times:
    """The 31st becomes the last day of a shorter month."""
    day, month = moment.astype("datetime64[D]"), moment.astype("datetime64[M]")
    moved = month + months.astype("timedelta64[M]")
    days = np.minimum(moved.astype("datetime64[D]") + (day - month), last_days(moved))
    return np.asarray(days + (moment - day), "datetime64[s]")
