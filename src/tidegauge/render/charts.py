"""The one chart of a series, in Vega-Lite: history, expected range and marked anomalies."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from tidegauge import wording
from tidegauge.errors import TidegaugeError
from tidegauge.render import story
from tidegauge.results import Series
from tidegauge.staging import staged

Spec = dict[str, Any]

FORMATS = (".svg", ".png", ".html")
# Pages restyle a chart for the dark theme by these colours; see static/page.css.
LINE, BAND, ANOMALY, GRID, LABEL = "#1f5f8b", "#cfe3f0", "#c8321e", "#e6e8eb", "#5b6672"
_FONT = "system-ui, Helvetica, Arial, Liberation Sans, DejaVu Sans, sans-serif"
_CONFIG = {
    "font": _FONT,
    "view": {"stroke": None},
    "axis": {"domain": False, "ticks": False, "labelPadding": 6, "labelFontSize": 11},
    "axisX": {"grid": False, "labelColor": LABEL, "labelFlush": True, "labelSeparation": 12},
    "axisY": {"gridColor": GRID, "labelColor": LABEL, "tickCount": 4},
    "title": {"anchor": "start", "fontSize": 14, "subtitleColor": LABEL},
}
# Minutes since 1970 keep a page small; the web app's API gives ISO times.
_TIME = "isString(datum.at) ? toDate(datum.at + 'Z') : datum.at * 60000"
_TICKS = (
    "utcFormat(datum.value, utchours(datum.value) || utcminutes(datum.value) ? '%H:%M' : "
    "utcdate(datum.value) > 1 || utcmonth(datum.value) ? '%-d %b' : '%b %Y')"
)
_VALUE_TICKS = (
    "abs(datum.value) >= 1e5 ? replace(format(datum.value, '.6~s'), 'G', 'B') : "
    "format(datum.value, ',.6~g')"
)


def series_spec(series: Series, *, width: int = 640, height: int = 220) -> Spec:
    """A whole chart, for a file or an alert."""
    return definition(series.unit, series.every) | {
        "title": {
            "text": wording.printable(series.title),
            "subtitle": "The shaded band is the expected range; red points are anomalies.",
            "limit": width,
        },
        "width": width,
        "height": height,
        "padding": 12,
        "data": {"values": [orjson.loads(to_json(points(series)))]},
    }


def points(series: Series) -> dict[str, Any]:
    """A series as the chart's data, an array for each field, rounded to keep pages small."""
    known = series.values[np.isfinite(series.values)]
    with np.errstate(all="ignore"):
        steps = np.sort(np.abs(np.diff(known, prepend=0)))
        steps = steps[(steps > 0) & (steps < np.inf)]
        digits = max(3 - math.floor(math.log10(steps[len(steps) // 2])), 0) if len(steps) else 6
        exact = np.array([series.values, series.expected, series.lower, series.upper], float)
        rounded = exact.round(min(digits, 1) if series.unit == "count" else digits)
    rounded = np.where(np.isfinite(rounded), rounded, exact)
    return {
        "at": series.buckets.astype("datetime64[m]").astype(np.int64),
        **dict(zip(("value", "expected", "lower", "upper"), rounded, strict=True)),
        "odd": series.anomalous.astype(np.int8),
    }


def to_json(value: Any) -> bytes:
    """JSON in which arrays are lists, and NaN and infinity are null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def definition(unit: str, every: str, *, interactive: bool = False) -> Spec:
    """The chart without its data. Buckets are wall-clock times, so they are drawn as UTC."""
    number = {"rate": ".3~%", "count": ",.0f"}.get(unit, ",.6~g")
    ticks = {"format": "~%"} if unit == "rate" else {"labelExpr": _VALUE_TICKS}
    clock = " %H:%M" if story.within_a_day(every) else ""
    scale = {"zero": unit in ("count", "rate", "seconds"), "range": [{"expr": "height - 5"}, 5]}
    y = {"type": "quantitative", "title": None, "scale": scale, "axis": ticks}
    value = {"y": y | {"field": "value"}}
    hover = {
        "name": "hover",
        "select": {"type": "point", "on": "pointermove", "clear": "pointerout", "nearest": True},
    }
    # With Shift only, so that the wheel still scrolls the page.
    drag = {"type": "interval", "encodings": ["x"], "zoom": "wheel![event.shiftKey]"}
    tooltip = [{"field": "when", "title": "Bucket"}] + [
        {"field": field, "title": title, "type": "quantitative", "format": number}
        for field, title in (("value", "Observed"), ("expected", "Expected"))
    ]
    layers: list[Spec] = [
        {
            "mark": {"type": "area", "color": BAND, "opacity": 1, "clip": True},
            "encoding": {"y": y | {"field": "floor"}, "y2": {"field": "ceiling"}},
        },
        {
            "mark": {"type": "line", "color": LINE, "strokeWidth": 1.5, "clip": True}
            | {"strokeJoin": "round"},
            "encoding": value,
        },
        {
            "transform": [{"filter": "!isValid(datum.before) && !isValid(datum.after)"}],
            "mark": {"type": "circle", "color": LINE, "size": 20, "opacity": 1, "clip": True},
            "encoding": value,
        },
        {
            "transform": [{"filter": "datum.odd"}],
            "mark": {"type": "circle", "color": ANOMALY, "size": 55, "opacity": 1, "clip": True},
            "encoding": value,
        },
    ]
    if interactive:
        layers.append(
            {
                "params": [hover, {"name": "zoom", "bind": "scales", "select": drag}],
                "mark": {"type": "rule", "color": LABEL, "clip": True},
                "encoding": {
                    "opacity": {"condition": {"param": "hover", "empty": False, "value": 0.6}}
                    | {"value": 0},
                    "tooltip": [*tooltip, {"field": "range", "title": "Expected range"}],
                },
            }
        )
    lower, upper = (f"format(datum.{side}, '{number}')" for side in ("lower", "upper"))
    bounds = (
        f"isValid(datum.lower) ? {lower} + (isValid(datum.upper) ? ' to ' + {upper} : ' or more') "
        f": isValid(datum.upper) ? 'up to ' + {upper} : 'not judged'"
    )
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "config": _CONFIG | {"aria": False},
        "transform": [
            {"flatten": ["at", "value", "expected", "lower", "upper", "odd"]},
            {"calculate": _TIME, "as": "time"},
            {"calculate": f"utcFormat(datum.time, '%a %-d %b %Y{clock}')", "as": "when"},
            {"calculate": bounds, "as": "range"},
            # A range with one bound reaches as far as the values do on its other side.
            {"joinaggregate": [{"op": op, "field": "value", "as": op} for op in ("min", "max")]},
            {"calculate": _edge("lower", "upper", "min"), "as": "floor"},
            {"calculate": _edge("upper", "lower", "max"), "as": "ceiling"},
            {
                "window": [
                    {"op": "lag", "field": "value", "as": "before"},
                    {"op": "lead", "field": "value", "as": "after"},
                ]
            },
        ],
        "encoding": {
            "x": {
                "field": "time",
                "type": "temporal",
                "title": None,
                "scale": {"type": "utc", "padding": 6},
                "axis": {"labelExpr": _TICKS, "tickCount": {"expr": "ceil(width / 90)"}},
            }
        },
        "layer": layers,
    }


def _edge(own: str, other: str, extreme: str) -> str:
    return (
        f"isValid(datum.{own}) ? datum.{own} : "
        f"isValid(datum.{other}) ? {extreme}(datum.{extreme}, datum.{other}) : null"
    )


def svg(spec: Spec) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def png(spec: Spec) -> bytes:
    import vl_convert

    return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])


def save(spec: Spec, path: Path | str) -> None:
    """Writes any Vega-Lite chart as .svg, .png or a self-contained .html."""
    file = Path(path)
    suffix = file.suffix.lower()
    if suffix not in FORMATS:
        raise TidegaugeError(f"Cannot draw a chart as {file.name}. End it in .svg, .png or .html.")
    if suffix == ".html":
        from tidegauge.render.html import chart_page

        content = chart_page(spec).encode()
    else:
        content = png(spec) if suffix == ".png" else svg(spec).encode()
    with staged(file) as draft:
        draft.write_bytes(content)


@cache
def script() -> str:
    """Vega for pages. Bundling it takes seconds, so the user's cache folder keeps a copy."""
    import vl_convert

    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tidegauge")
    name = f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    with suppress(OSError, RuntimeError):
        return (folder.expanduser() / name).read_text(encoding="utf-8")
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError, RuntimeError, TidegaugeError), staged(folder.expanduser() / name) as new:
        new.write_bytes(bundle.encode())
    return bundle
