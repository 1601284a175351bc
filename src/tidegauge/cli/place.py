"""The flags of every command that works on the store alone."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from tidegauge.cli.options import StoreFlag
from tidegauge.results import plain

if TYPE_CHECKING:
    from tidegauge.store import Store


@Parameter(name="*")
@dataclass(kw_only=True)
class Place:
    store: StoreFlag = None
    """A folder, a SQLite file or a URL. The config's, or .tidegauge/, if left out."""
    config: Path | None = None
    """The config file that names the store."""
    environment: str | None = None
    """Only this environment."""
    format: Literal["text", "json"] = "text"
    """What to print."""

    def open(self) -> Store:
        from tidegauge.api import open_store

        return open_store(self.store, self.config)

    def environment_in(self, store: Store) -> str | None:
        """The one given, or else the config's."""
        from tidegauge.api import configured_environment

        return self.environment or configured_environment(store, self.config)

    def print(self, value: Any, lines: list[str]) -> None:
        from tidegauge.render.terminal import Screen

        if self.format == "json":
            print(json.dumps(plain(value), indent=2))
        else:
            Screen(sys.stdout).lines(lines, "", len(lines), indent=0)
