"""tidegauge outliers"""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import Many, StoreFlag, Switch, Target
from tidegauge.errors import TidegaugeError

_OWN_SETTINGS = re.compile(r"(.+):(\w+=[^:]*)", re.S)

Stream = Annotated[Target | None, Parameter(metavar="PLACE", allow_leading_hyphen=True)]


def outliers(
    source: Annotated[Target, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    columns: Many = None,
    output: Stream = None,
    method: Literal["zscore", "iqr", "percentile", "mad"] | None = None,
    threshold: str | None = None,
    action: Literal["flag", "remove", "cap", "null", "replace"] | None = None,
    by: Many = None,
    window: int | None = None,
    order_by: Many = None,
    scores: Switch = False,
    review: Stream = None,
    bounds: Path | None = None,
    save_bounds: Path | None = None,
    table: str | None = None,
    output_table: str | None = None,
    review_table: str | None = None,
    overwrite: Switch = False,
    chart: Path | None = None,
    record: str | None = None,
    store: StoreFlag = None,
    as_of: str | None = None,
    format: Literal["text", "json"] = "text",
    file: FileFlags | None = None,
) -> int:
    """Flag, remove, cap or blank outlying rows.

    Example: `tidegauge outliers orders.csv --columns amount --output clean.csv --review odd.csv`

    Parameters
    ----------
    source
        A file, glob or folder, `-` for CSV on standard input, or a database.
    columns
        A numeric column. Repeatable, and takes settings of its own: `amount:method=mad,action=cap`.
    output
        A .parquet, .csv, .tsv, .jsonl, .json or .xlsx file, `-`, or the database to write tables
        to. Without it, only the summary is printed.
    method
        zscore if left out.
    threshold
        By default 3 for zscore, 1.5 for iqr, `1,99` for percentile and 3.5 for mad.
    action
        flag if left out, or remove when rows are set aside for review.
    by
        Judge each row within its group. Repeatable.
    window
        Judge each row by this many rows before it.
    order_by
        The column that orders a window's rows. Repeatable.
    scores
        Add each value's score and bounds.
    review
        A file for the rows that have an outlier.
    bounds
        Apply the bounds saved in this file.
    save_bounds
        Save the learned bounds, as JSON.
    table
        The table to read from a database.
    output_table
        The table to write in the --output database.
    review_table
        The table there for the rows that have an outlier.
    overwrite
        Allow replacing the input, or a table that exists.
    chart
        Draw the histograms as .png, .svg or .html.
    record
        Record the outlier rates under this name, and exit with 1 if they are abnormal.
    store
        Where to record them. .tidegauge/ if left out.
    as_of
        The time to record them at. Now, if left out.
    format
        Of the summary, which goes to standard error when rows go to standard output.
    """
    from tidegauge.transform import clean_table

    if chart and chart.suffix.lower() not in (".png", ".svg", ".html"):
        raise TidegaugeError(f"--chart must end in .png, .svg or .html, not {chart.name}.")
    if as_of:
        from tidegauge.measure.moment import parse_as_of

        parse_as_of(as_of)  # A mistake in it should stop the run before anything is written.
    if len(chosen := dict(map(_column, columns or []))) < len(columns or []):
        raise TidegaugeError("A column is named twice. Join its settings: a:method=mad,action=cap.")
    if source == "-" and not (
        output or review or save_bounds or chart or record or format == "json"
    ):
        output = "-"
    summary = clean_table(
        source,
        chosen,
        output=output,
        review=review,
        table=table,
        output_table=output_table,
        review_table=review_table,
        save_bounds=save_bounds,
        overwrite=overwrite,
        options=(file or FileFlags()).options(),
        method=method,
        threshold=_numbers(threshold),
        window=window,
        action=action,
        by=by,
        order_by=order_by,
        scores=scores,
        bounds=bounds,
    )
    if not (output or review or save_bounds):
        summary.notes.append("No rows were written. Give --output to write them.")
    if chart:
        summary.save_chart(chart)
    stream = sys.stderr if {output, review} & {"-", "/dev/stdout"} else sys.stdout
    run = summary.record(record, store=store, as_of=as_of) if record else None
    if format == "json":
        print(json.dumps(summary.to_dict() | {"run": run and run.to_dict()}), file=stream)
    else:
        encoding = stream.encoding or "utf-8"
        print(str(summary).encode(encoding, "replace").decode(encoding), file=stream)
        if run:
            from tidegauge.render.terminal import print_run

            print(file=stream)
            print_run(run, stream)
    return run.exit_code("fail") if run else 0


def _column(text: str) -> tuple[str, dict[str, Any]]:
    if not (match := _OWN_SETTINGS.fullmatch(text)):
        return text, {}
    pairs = (setting.split("=", 1) for setting in re.split(r",\s*(?=\w+=)", match[2]))
    return match[1], {key: _numbers(value) for key, value in pairs}


def _numbers(text: str | None) -> Any:
    """A number or a pair of them. Anything else is left for the API to accept or refuse."""
    try:
        parts = [int(p) if p.isdecimal() else float(p) for p in (text or "").split(",")]
    except ValueError:
        return text
    return parts[0] if len(parts) == 1 else tuple(parts)
