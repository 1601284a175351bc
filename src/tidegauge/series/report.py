"""What `tidegauge detect` prints and draws."""

from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import orjson
import polars as pl

from tidegauge import wording
from tidegauge.detector.calendar import DAY, HOUR, MONTH, WEEK
from tidegauge.errors import TidegaugeError
from tidegauge.render import charts
from tidegauge.render.terminal import Screen, sparkline
from tidegauge.results import Series, SeriesKey
from tidegauge.series.api import Detected

_SERIES_SHOWN, _ANOMALIES_SHOWN, _ANOMALIES_SHOWN_OF_ONE = 12, 5, 20
_SPARK_POINTS = 28
_CHART_POINTS = 5000
_EVERY = {HOUR: "hour", DAY: "day", WEEK: "week", MONTH: "month"}


class Report:
    def __init__(self, frame: pl.DataFrame, detected: Detected) -> None:
        self.rows = frame.with_columns(detected.verdicts)
        self._detected = detected
        self._points = (
            detected.verdicts.with_columns(
                series=detected.series, time=detected.times, value=detected.values
            )
            .with_row_index("row")
            .drop_nulls("time")
        )
        if not self._points["value"].is_finite().any():
            raise TidegaugeError(
                f'No row has both a time in "{detected.time}" and a number in "{detected.value}".'
            )

    @cached_property
    def _tally(self) -> pl.DataFrame:
        """A row for each series, the worst first."""
        odd, judged = pl.col("is_anomaly"), pl.col("score").is_not_null()
        return (
            self._points.group_by("series")
            .agg(
                anomalies=odd.sum(),
                judged=judged.sum(),
                failing=(pl.col("time").filter(odd).max() == pl.col("time").filter(judged).max()),
                worst=pl.col("score").abs().filter(odd).max(),
            )
            .with_columns(pl.col("failing").fill_null(False))
            .sort("failing", "worst", "series", descending=[True, True, False], nulls_last=True)
        )

    @property
    def anomalies(self) -> int:
        return int(self._tally["anomalies"].sum())

    @property
    def failing(self) -> int:
        """How many series end in an anomaly."""
        return int(self._tally["failing"].sum())

    def as_json(self) -> str:
        detected, judged = self._detected, int(self._tally["judged"].sum())
        summary = {
            "format": 1,
            "status": "fail" if self.failing else "pass" if judged else "learning",
            "time": detected.time,
            "value": detected.value,
            "by": detected.options.by,
            "method": detected.options.method,
            "series": len(self._tally),
            "judged": judged,
            "anomalies": self.anomalies,
            "rows": orjson.Fragment(self._json_rows()),
        }
        return orjson.dumps(summary).decode() + "\n"

    def _json_rows(self) -> str:
        times = pl.selectors.datetime().dt.to_string("iso:strict")
        rows = self.rows.with_columns(times, pl.col(pl.Binary).bin.encode("hex"))
        return rows.write_json()

    def print(self, file: TextIO) -> None:
        screen, tally = Screen(file), self._tally
        shown = tally if len(tally) == 1 else tally.filter(pl.col("anomalies") > 0)
        most = _ANOMALIES_SHOWN_OF_ONE if len(shown) == 1 else _ANOMALIES_SHOWN
        for number, anomalies, judged, failing, _ in shown.head(_SERIES_SHOWN).iter_rows():
            points = self._of(number)
            mark, colour = (
                ("✗", "fail") if failing else ("▲", "warn") if anomalies else ("✓", "pass")
            )
            mark, colour = (mark, colour) if judged else ("…", "learning")
            spark = sparkline(points["value"].tail(_SPARK_POINTS))
            screen.line(f"{self._title(points)}  {spark}", mark, colour, "bold", indent=0)
            if anomalies > most:
                screen.line(f"{anomalies - most:,} earlier, and then:", style="dim")
            for point in points.filter("is_anomaly").tail(most).iter_rows(named=True):
                screen.line(self._sentence(point))
            screen.write("")
        if len(shown) > _SERIES_SHOWN:
            more = len(shown) - _SERIES_SHOWN
            screen.line(f"And {more:,} more series. --format csv or json has them all.", indent=0)
        screen.line(self._headline(), style="bold", indent=0)

    def _headline(self) -> str:
        tally, options = self._tally, self._detected.options
        judged, learning = int(tally["judged"].sum()), int((tally["judged"] == 0).sum())
        needs = f"a verdict needs {options.min_history} earlier points"
        needs += f", 3 of them at the same {options.season}" if options.season else ""
        if not judged:
            return f"Learning: no point could be judged, as {needs}."
        found = {0: "No anomalies", 1: "1 anomaly"}.get(
            self.anomalies, f"{self.anomalies:,} anomalies"
        )
        text = f"{found} in {wording.count(judged, 'judged point')}"
        text += f" of {len(tally):,} series." if len(tally) > 1 else "."
        if self.failing:
            text += f" The latest point is one{f' in {self.failing:,} series' * (len(tally) > 1)}."
        if learning:
            text += f" {learning:,} series could not be judged yet: {needs}."
        if untimed := len(self.rows) - len(self._points):
            text += f" {wording.count(untimed, 'row')} had no time."
        return text

    def _sentence(self, point: dict[str, Any]) -> str:
        number, observed, expected = point["series"], point["value"], point["expected"]
        unit = self._detected.units[number]
        seen, usual, lower, upper = (
            wording.amount(point[name], unit) for name in ("value", "expected", "lower", "upper")
        )
        side = "above" if observed > expected else "below"
        if unit != "rate" and expected > 0 and 0 <= observed < 10 * expected:
            side = f"{wording.percent(abs(observed / expected - 1))} {side}"
        return (
            f"{self._when(point)}: {seen}, {side} the expected {usual} "
            f"(range {lower} to {upper}), a {point['shape']}"
        )

    def _when(self, point: dict[str, Any]) -> str:
        step = self._detected.steps[point["series"]]
        if step < 60:
            return str(self.rows[self._detected.time][point["row"]])
        text = f"{point['time']:%a %Y-%m-%d}" if step < MONTH else f"{point['time']:%Y-%m-%d}"
        return text + f" {point['time']:%H:%M}" * int(step < DAY)

    def _of(self, number: int) -> pl.DataFrame:
        return self._points.filter(pl.col("series") == number).sort("time")

    def _title(self, points: pl.DataFrame) -> str:
        row = self.rows.row(points["row"][0], named=True)
        labels = [
            f"{name} = {wording.label(None if row[name] is None else str(row[name]))}"
            for name in self._detected.options.by
        ]
        return ", ".join([self._detected.value, *labels])

    def save_chart(self, path: Path) -> None:
        specs = [self._chart(number) for number in self._tally["series"].head(_SERIES_SHOWN)]
        shared = {key: specs[0][key] for key in ("$schema", "config", "padding")}
        panels = [{key: part for key, part in spec.items() if key not in shared} for spec in specs]
        charts.save(shared | {"vconcat": panels, "spacing": 28}, path)

    def _chart(self, number: int) -> charts.Spec:
        points, step = self._of(number), int(self._detected.steps[number])
        title = self._title(points)
        if len(points) > _CHART_POINTS:
            points, title = points.tail(_CHART_POINTS), f"{title} (last {_CHART_POINTS:,} points)"
        values, expected, lower, upper = (
            points[name].to_numpy() for name in ("value", "expected", "lower", "upper")
        )
        starts = points["time"].dt.replace_time_zone(None).to_numpy().astype("datetime64[s]")
        every = _EVERY.get(step, "day" if step > DAY else "hour")
        series = Series(
            "",
            SeriesKey(None, self._detected.value),
            title,
            self._detected.units[number],
            every,
            starts,
            values,
            expected,
            lower,
            upper,
            points["is_anomaly"].to_numpy(),
        )
        spec = charts.series_spec(series)
        for layer in spec["layer"]:  # among other panels, `height` is no longer this one's
            layer["encoding"]["y"]["scale"]["range"] = [spec["height"] - 5, 5]
        if step < 60:
            # The shared chart counts whole minutes. Points that are closer go by their place.
            spec["data"]["values"][0]["at"] = np.arange(1, len(points) + 1).tolist()
            spec["encoding"] = {"x": {"field": "at", "type": "quantitative", "title": "Point"}}
        return spec
