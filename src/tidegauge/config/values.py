"""The small value types of the config: lengths of time, shares, zones and lists."""

import re
from datetime import timedelta
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from tidegauge.errors import suggest

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "mo": 2592000, "y": 31536000}
_LENGTH = re.compile(
    r"(\d{1,9}(?:\.\d+)?)\s*(?:(mo)(?:nths?)?|(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?"
    r"|(h)(?:ours?|rs?)?|(d)(?:ays?)?|(w)(?:eeks?)?|(y)(?:ears?)?)"
)
_NAMED = {"hour": 3600, "day": 86400, "week": 604800, "month": 2592000}
_ADJECTIVES = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}
LONGEST = timedelta(days=36500)


class Model(BaseModel):
    # Validators are built on first use, which keeps imports quick. Empty lists are plain
    # defaults, which pydantic copies: with `default_factory=list`, constructing is far slower.
    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,
        populate_by_name=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif (text := str(value).strip().lower()) == "0":
        seconds = 0
    elif match := _LENGTH.fullmatch(text):
        seconds = float(match[1]) * _SECONDS[match[match.lastindex or 1]]
    else:
        raise ValueError(f'"{value}" is not a length of time. Write it like 30m, 24h or 14d')
    if not 0 <= seconds <= LONGEST.total_seconds():
        raise ValueError("a length of time must be between 0 and 100 years")
    return timedelta(seconds=seconds)


def _parse_every(value: Any) -> str:
    text = str(value).strip().lower()
    if (text := _ADJECTIVES.get(text, text)) in _NAMED:
        return text
    try:
        seconds = int(parse_duration(value).total_seconds())
    except ValueError:
        seconds = 0
    if seconds < 60 or seconds % 60 or (86400 % seconds and seconds % 86400):
        raise ValueError(
            f'"{value}" is not a bucket size. Use hour, day, week, month, whole days such as 2d, '
            "or minutes or hours that divide a day, such as 15m or 6h"
        )
    if name := next((name for name, length in _NAMED.items() if length == seconds), None):
        return name
    unit = next(unit for unit in "dhm" if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"


def seconds_in(every: str) -> int:
    """The nominal length of a bucket; a month counts 30 days."""
    return _NAMED.get(every) or int(parse_duration(every).total_seconds())


def _parse_number(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        try:
            return float(value.strip()[:-1]) / 100
        except ValueError:
            raise ValueError(f'"{value}" is not a percentage. Write it like 10% or 0.5%') from None
    return value


def _parse_share(value: Any) -> Any:
    if re.fullmatch(r"[\d.]+", str(value)) and float(value) > 1:
        raise ValueError(f"as a share, {value} is {float(value):.0%}. Write it with a % sign")
    return _parse_number(value)


def _check_score(value: float) -> float:
    if 0 < value <= 1:
        raise ValueError(f"a score runs from 0 to 100. For {value:.0%} write {100 * value:g}")
    return value


def _check_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except ZoneInfoNotFoundError, ValueError, OSError:
        hint = suggest(name, sorted(available_timezones()), limit=3)
        raise ValueError(f'"{name}" is not an IANA time zone. {hint}') from None


def listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | set) else [value]


_TEXT = WithJsonSchema({"type": "string"})
Duration = Annotated[timedelta, BeforeValidator(parse_duration), _TEXT]
Every = Annotated[str, BeforeValidator(_parse_every)]
Number = Annotated[float, BeforeValidator(_parse_number, json_schema_input_type=float | str)]
"""A number, or a percentage such as `10%`."""
Share = Annotated[float, BeforeValidator(_parse_share, json_schema_input_type=float | str)]
"""`30%` or 0.3. A bare 30 is refused, since as 3,000% it would let everything pass."""
_PERCENT = BeforeValidator(lambda v: str(v).removesuffix("%"), json_schema_input_type=float | str)
Score = Annotated[float, Field(ge=0, le=100), _PERCENT, AfterValidator(_check_score)]
Where = Annotated[
    str, BeforeValidator(lambda v: "true" if v is True else v, json_schema_input_type=str | bool)
]
"""A SQL condition. YAML reads the `true` that lifts a filter as a boolean."""
Zone = Annotated[str, AfterValidator(_check_zone)]
# Not a `type` statement, which pydantic would publish as a schema of its own.
T = TypeVar("T")
OneOrMany = Annotated[list[T], BeforeValidator(listed)]
Names = Annotated[list[str], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
