"""tidegauge init"""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tidegauge import wording
from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import Many, Switch, Target
from tidegauge.errors import TidegaugeError


def init(
    target: Target,
    /,
    *,
    table: Many = None,
    time: str | None = None,
    timezone: str | None = None,
    holidays: str | None = None,
    private: Many = None,
    rules: bool = True,
    output: Annotated[Path, Parameter(alias="-o")] = Path("tidegauge.yml"),
    schema: Switch = False,
    force: Switch = False,
    file: FileFlags | None = None,
) -> int:
    """Write a short tidegauge.yml from what is found.

    Parameters
    ----------
    target
        A file, folder, glob, database URL or dbt project.
    table
        A table's name. Repeatable; takes `*`.
    time
        The column that says when a row came to be. Found if left out.
    timezone
        Where days begin, such as Europe/Berlin.
    holidays
        A country code, such as US.
    private
        A column of which only counts and rates may leave the engine. Repeatable.
    rules
        Suggest the rules that hold today, which reads the first tables in full.
    output
        The file to write.
    schema
        Also write the JSON Schema beside it, for completion in editors.
    force
        Replace the file if it exists.
    """
    from tidegauge.api import configure
    from tidegauge.config.schema import SCHEMA_FILE, config_schema
    from tidegauge.dbt import is_project
    from tidegauge.starter import SOURCE_VARIABLE, draft

    if output.exists() and not force:
        raise TidegaugeError(f"{output} exists. Add --force to replace it, or name an --output.")
    if target.endswith((".yml", ".yaml")) and not is_project(target):
        raise TidegaugeError(f"{target} is a config. Name the data; --output names the config.")
    options = (file or FileFlags()).options().model_dump(exclude_unset=True)
    flags: dict[str, Any] = {
        "time": time,
        "timezone": timezone,
        "holidays": holidays,
        "private": private,
    }
    flags |= {"file": options}
    kept = {key: value for key, value in flags.items() if value}
    setup = configure(target, table=table or (), **kept)
    if table and setup.project:
        raise TidegaugeError("A dbt project's config covers all of it. Leave out --table.")
    starter = draft(setup, target, output.parent, kept, rules=rules)
    if schema:
        output.with_name(SCHEMA_FILE).write_text(config_schema(), "utf-8")
    heading = f"# yaml-language-server: $schema=./{SCHEMA_FILE}\n" * schema
    with output.open("w" if force else "x", encoding="utf-8") as stream:
        stream.write(heading + starter.text)

    tables, found = wording.count(starter.tables, "table"), wording.count(starter.rules, "rule")
    print(wording.printable(f"Wrote {output}: {tables}, {found} suggested."))
    if starter.needs_variable:
        print(f"The URL holds a secret and was left out. Set {SOURCE_VARIABLE} to it.")
    named = f" --config {output}" * (output != Path("tidegauge.yml"))
    print(wording.printable(f"Next: tidegauge check{named}"))
    return 0
