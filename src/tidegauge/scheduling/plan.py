"""A config that is fit to be run, and the schedules that it sets."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from tidegauge import api, dbt
from tidegauge.alerts.flags import Flags
from tidegauge.config.load import locate, parse_config
from tidegauge.config.project import Config
from tidegauge.config.table import TableSettings
from tidegauge.errors import TidegaugeError
from tidegauge.scheduling.times import Schedule, parse_schedule


@dataclass(frozen=True)
class Plan:
    """It holds the file's text, so that a run is not affected by what the file has become."""

    file: Path
    text: str = field(repr=False)
    store: str = field(repr=False)
    target: str | None = field(repr=False)
    environment: str | None

    def setup(self) -> api.Setup:
        config = parse_config(self.text, self.file)
        return api.configure(self.target, config=config, environment=self.environment)

    def schedules(self) -> set[Schedule | None]:
        """Raises if the config is bad. Reads no source, so a run may come across more.

        None stands for those that a dbt project may set.
        """
        config = parse_config(self.text, self.file)
        found: set[Schedule | None] = {*_schedules(config)}
        url = self.target or (config.source and str(config.folder / config.source.url))
        if url and dbt.is_project(url):
            found.add(None)
        if not (url or config.sources) and (found or not config.model_fields_set):
            raise TidegaugeError(f"{self.file} names nothing to check. Set `source`.")
        if found:
            Flags().router(config.alerts)
        return found


def schedule_of(settings: TableSettings) -> Schedule | None:
    if settings.paused or not settings.schedule:
        return None
    return parse_schedule(settings.schedule, settings.timezone)


def _schedules(config: Config) -> set[Schedule]:
    entries = {("tables", key): entry for key, entry in config.tables.items()}
    for keys, entry in [((), config), *entries.items()]:
        try:
            if entry.schedule:
                parse_schedule(entry.schedule)
        except TidegaugeError as error:
            raise TidegaugeError(f"{locate(config, *keys, 'schedule')}: {error}") from None
    patterns = {key: entry for key, entry in config.tables.items() if "*" in key}
    # Any two patterns may meet in a table, one giving the schedule and the other the zone.
    general = [config, *patterns.values()] if patterns or not config.tables else []
    texts = {entry.schedule for entry in general if entry.schedule}
    zones = {config.timezone} | {e.timezone for e in general if "timezone" in e.model_fields_set}
    found = {parse_schedule(text, zone) for text, zone in product(texts, zones)}
    for key in config.tables.keys() - patterns.keys():
        # Leaving out the other names keeps this linear.
        alone = config.model_copy(update={"tables": patterns | {key: config.tables[key]}})
        if schedule := schedule_of(alone.settings_for(key, source=config.tables[key].source)):
            found.add(schedule)
    return found
