"""tidegauge detect"""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from tidegauge import wording
from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import Many, Target


@Parameter(name="*", group=Group("How to judge", sort_key=1))
@dataclass(kw_only=True)
class Controls:
    method: Literal["auto", "zscore", "mad", "iqr", "percentile", "change"] | None = None
    """auto if left out."""
    sensitivity: Literal["low", "medium", "high"] | None = None
    """`high` gives more alerts, `low` fewer."""
    threshold: str | None = None
    """A number of deviations, in place of --sensitivity; for a classic method, its own limit."""
    range_scale: float | None = None
    """Multiplies the width of the expected range."""
    window: int | None = None
    """How many earlier points a classic method compares with."""
    season: Literal["weekday", "hour", "hour_of_week"] | None = None
    """Makes a classic method compare like with like."""
    direction: Literal["both", "up", "down"] | None = None
    """Flag only rises, or only falls."""
    min_change: str | None = None
    """The least change from the expected value that counts, such as 20%."""
    max_drop: str | None = None
    """A fall within this share of the expected value is never flagged."""
    max_rise: str | None = None
    """A rise within this share of the expected value is never flagged."""
    consecutive: int | None = None
    """Flag only once this many points in a row are out of range."""
    min_history: int | None = None
    """How many earlier points a verdict needs. 7 if left out."""
    training: str | None = None
    """Learn from no more than this much history, such as 60d."""
    holidays: str | None = None
    """A country code, such as US."""
    unit: Literal["count", "rate", "amount", "length", "seconds"] | None = None
    """What the values are. Whole numbers are counts, and others amounts, if left out."""


def detect(
    source: Annotated[Target, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    time: str | None = None,
    value: str | None = None,
    by: Many = None,
    event: Many = None,
    exclude: Many = None,
    format: Literal["text", "json", "csv"] = "text",
    chart: Path | None = None,
    fail_on: Literal["latest", "any", "never"] = "latest",
    controls: Controls | None = None,
    file: FileFlags | None = None,
) -> int:
    """Judge a ready-made series, or many.

    Example: `tidegauge detect signups.csv --by country --chart signups.png`

    Parameters
    ----------
    source
        A file with a row for each time, or `-` for CSV on standard input.
    time
        The column of times. Found if there is only one.
    value
        The column of numbers. Found if there is only one.
    by
        A column that tells series apart. Repeatable.
    event
        A day, or FROM..TO, in which only an outage is flagged. Repeatable.
    exclude
        A day, or FROM..TO, that is neither judged nor learned from. Repeatable.
    format
        json and csv give every row with its verdict.
    chart
        Draw the series, those with the worst anomalies first, as .png, .svg or .html.
    fail_on
        Exit with 1 if the latest point of a series is an anomaly, if any point is, or never.
    """
    from tidegauge.files import read_frame
    from tidegauge.series import judge_frame
    from tidegauge.series.report import Report

    notes: list[str] = []
    frame = read_frame(source, (file or FileFlags()).options(), notes)
    for note in notes:
        print(f"tidegauge: {wording.printable(note)}", file=sys.stderr)
    periods = {"events": _periods(event), "exclude": _periods(exclude)}
    settings = asdict(controls or Controls()) | periods
    report = Report(frame, judge_frame(frame, time=time, value=value, by=by, **settings))
    if chart:
        report.save_chart(chart)
    if format == "text":
        report.print(sys.stdout)
    else:
        sys.stdout.write(report.as_json() if format == "json" else report.rows.write_csv())
    return int({"latest": report.failing, "any": report.anomalies, "never": 0}[fail_on] > 0)


def _periods(texts: list[str] | None) -> list[dict[str, Any]]:
    return [dict(zip(("from", "to"), text.split("..", 1), strict=False)) for text in texts or ()]
