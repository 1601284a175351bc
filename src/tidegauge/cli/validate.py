"""tidegauge validate"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tidegauge import wording
from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import Many, Target
from tidegauge.errors import TidegaugeError

if TYPE_CHECKING:
    from tidegauge.validation import Validation


def validate(
    target: Target,
    /,
    *,
    suite: Path,
    table: str | None = None,
    format: Literal["text", "json"] = "text",
    parameter: Many = None,
    source: Many = None,
    samples: int | None = None,
    timezone: str | None = None,
    file: FileFlags | None = None,
) -> int:
    """Run a Great Expectations suite.

    Parameters
    ----------
    target
        A file, folder, glob, database URL or dbt project.
    suite
        The suite's file, in the 0.18 or the 1.x format.
    table
        The table, where the target has several.
    format
        `json` has the shape of a Great Expectations validation result.
    parameter
        NAME=VALUE for a suite parameter; the value is JSON or text. Repeatable.
    source
        NAME=TARGET for the data source of a comparison query. Repeatable.
    samples
        List up to this many unexpected values of each expectation.
    timezone
        The zone of times that have none. UTC if left out.
    """
    from tidegauge import validation

    result = validation.validate(
        target,
        suite,
        table=table,
        parameters={k: _value(text) for k, text in _pairs(parameter, "parameter").items()},
        sources=_pairs(source, "source"),
        samples=samples,
        timezone=timezone,
        file=(file or FileFlags()).options(),
    )
    if format == "json":
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        _print(result)
    return result.exit_code()


def _pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    if not all("=" in pair for pair in given or ()):
        raise TidegaugeError(f"Write --{flag} as NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in given or ())


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _print(result: Validation) -> None:
    from tidegauge.render.terminal import Screen

    screen = Screen(sys.stdout)
    passed = sum(checked.success for checked in result.results)
    mark, status = (("✓", "pass"), ("✗", "fail"), ("!", "error"))[result.exit_code()]
    score = f"{passed:,} of {wording.count(len(result.results), 'expectation')} passed"
    screen.line(f"{result.table}: {score} ({result.suite_name})", mark, status, "bold", indent=0)
    for checked in result.results:
        if checked.problem:
            screen.line(checked.problem, *(("!", "error") if checked.error else ("✗", "fail")))
            screen.line(checked.expectation.type, style="dim", indent=4)
            if checked.unexpected:
                screen.line(json.dumps(checked.unexpected, ensure_ascii=False), indent=4)
    for note in result.notes:
        screen.line(note, "note")
