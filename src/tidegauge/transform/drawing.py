"""A summary as text and as a chart."""

from itertools import pairwise
from typing import Any

from tidegauge import wording
from tidegauge.transform.summary import ColumnSummary, Summary

_DONE = {"flag": "flagged", "remove": "removed", "cap": "capped", "null": "set to null"}
_BAR = 36


def as_text(summary: Summary) -> str:
    lines = []
    for name, column in summary.columns.items():
        lines += [
            f"{name}: {_headline(column)}",
            f"  {_basis(column, summary)}",
            *_bars(column),
            "",
        ]
    total = f"{wording.count(summary.rows, 'row')}, {summary.outlying_rows:,} with an outlier"
    if summary.removed_rows:
        total += f", {summary.rows - summary.removed_rows:,} kept"
    return "\n".join(map(wording.printable, [*lines, total + ".", *summary.notes]))


def _headline(column: ColumnSummary) -> str:
    text = "no outliers"
    if column.outliers:
        done = _DONE[column.treatment.action]
        text = (
            f"{wording.count(column.outliers, 'outlier')} ({wording.percent(column.rate)}) {done}"
        )
    if column.missing:
        text += f"; {wording.count(column.missing, 'empty value')}"
    if column.unjudged:
        text += f"; {wording.count(column.unjudged, 'value')} not judged, with too few to compare"
    return text


def _basis(column: ColumnSummary, summary: Summary) -> str:
    text = str(column.treatment)
    if column.treatment.window:
        text += f", by the {column.treatment.window:,} rows before"
    if summary.by:
        text += f", for each {' and '.join(summary.by)}"
    if column.lower is not None:
        labels = _labels(column)
        text += f", bounds {labels[column.lower]} to {labels[column.upper]}"
    return text


def _labels(column: ColumnSummary) -> dict[float | None, str]:
    """The edges, with enough digits to tell them apart."""
    edges = column.histogram.edges
    width, size = edges[1] - edges[0], max(map(abs, edges))
    if not 1e-6 < width < 1e14:
        return {edge: f"{edge:.{6 if width > size / 1e4 else 15}g}" for edge in edges}
    decimals = next(n for n in range(9) if width * 10**n >= 10)
    return {edge: f"{edge:z,.{decimals}f}" for edge in edges}


def _bars(column: ColumnSummary) -> list[str]:
    histogram, labels = column.histogram, _labels(column)
    ends = [labels[edge] for edge in histogram.edges]
    width = max(map(len, ends))
    ranges = [f"{a:>{width}} to {b:>{width}}" for a, b in pairwise(ends)]
    ranges = [f"under {ends[0]:>{width}}", *ranges, f"over {ends[-1]:>{width}}"]
    totals = [a + b for a, b in zip(histogram.inliers, histogram.outliers, strict=True)]
    filled = [i for i, total in enumerate(totals) if total]
    closed = [i for i in filled if 0 < i < len(ends)] or [0]
    marks = {}
    if column.lower is not None and column.upper is not None:
        marks[histogram.edges.index(column.lower)] = f"lower bound {labels[column.lower]}"
        last = len(ends) - 1 - histogram.edges[::-1].index(column.upper)
        marks[last] = f"upper bound {labels[column.upper]}"
    lines = []
    for i, total in enumerate(totals if filled else []):
        if total or closed[0] < i < closed[-1]:
            inside, outside = (
                -(-counts[i] * _BAR // max(totals))
                for counts in (histogram.inliers, histogram.outliers)
            )
            bar = f"{'█' * inside}{'▒' * outside} {total:,}".lstrip()
            if 0 < histogram.outliers[i] < total:
                bar += f" ({wording.count(histogram.outliers[i], 'outlier')})"
            lines.append(f"  {ranges[i]:>{2 * width + 6}} │{bar}")
        if i in marks:
            lines.append(f"  {'':>{2 * width + 6}} ├┄┄ {marks[i]}")
    return lines


def as_chart(summary: Summary) -> dict[str, Any]:
    panels = [_panel(name, column, summary) for name, column in summary.columns.items()]
    axis = {"domain": False, "ticks": False, "labelPadding": 6, "tickCount": 6}
    config = {"view": {"stroke": None}, "axis": axis, "title": {"anchor": "start"}}
    return {"vconcat": panels, "spacing": 28, "padding": 12, "config": config}


def _panel(name: str, column: ColumnSummary, summary: Summary) -> dict[str, Any]:
    from tidegauge.render.charts import ANOMALY, GRID, LABEL, LINE

    histogram, labels = column.histogram, _labels(column)
    step = histogram.edges[1] - histogram.edges[0]
    edges = [histogram.edges[0] - step, *histogram.edges, histogram.edges[-1] + step]
    bars, counts = [], []
    for i, (inside, outside) in enumerate(zip(histogram.inliers, histogram.outliers, strict=True)):
        pad = step / 3 if edges[i] == edges[i + 1] else -step / 40
        place = {"from": edges[i] - pad, "to": edges[i + 1] + pad}
        bars.append(place | {"base": 0, "rows": inside, "colour": LINE})
        bars.append(place | {"base": inside, "rows": inside + outside, "colour": ANOMALY})
        if outside:
            beyond = {0: " further down", len(edges) - 2: " further up"}.get(i, "")
            middle = (edges[i] + edges[i + 1]) / 2
            lines = f"{outside:,}{beyond}".split(" ", 1)
            counts.append({"from": middle, "rows": inside + outside, "text": lines})
    bounds = [
        {"from": value, "text": f"{side} bound {labels[value]}"}
        for side, value in (("lower", column.lower), ("upper", column.upper))
        if value is not None
    ]
    scale = {"domain": [edges[0], edges[-1]], "nice": False, "zero": False}
    x = {"field": "from", "type": "quantitative", "scale": scale, "title": None}
    y = {"field": "rows", "type": "quantitative", "title": "rows", "axis": {"gridColor": GRID}}
    colour = {"field": "colour", "type": "nominal", "scale": None}
    spans = {"x2": {"field": "to"}, "y2": {"field": "base"}, "color": colour}

    def layer(values: list[Any], mark: dict[str, Any], **encoding: Any) -> dict[str, Any]:
        encoding["x"] = x | {"axis": {"grid": False}}
        return {"data": {"values": values}, "mark": mark, "encoding": encoding}

    text, above = {"field": "text"}, {"type": "text", "baseline": "bottom", "fontSize": 10}
    return {
        "title": {
            "text": wording.printable(f"{name}: {_headline(column)}"),
            "subtitle": wording.printable(_basis(column, summary)),
            "subtitleColor": LABEL,
        },
        "width": 640,
        "height": 180,
        "layer": [
            layer(bars, {"type": "rect"}, y=y, **spans),
            layer(counts, above | {"color": ANOMALY, "dy": -15}, y=y, text=text),
            layer(bounds, {"type": "rule", "color": LABEL, "strokeDash": [4, 3]}),
            layer(bounds, above | {"color": LABEL, "y": -3}, text=text),
        ],
    }
