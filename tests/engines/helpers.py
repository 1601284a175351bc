import re
from dataclasses import dataclass
from pathlib import Path

from tidegauge.config.sources import Source
from tidegauge.engines import open_source
from tidegauge.engines.writing import open_writer


def opened(url, **settings):
    return open_source(Source(url=url, **settings), Path())


@dataclass
class Warehouse:
    name: str
    url: str

    def open(self, **settings):
        return opened(self.url, **settings)

    def sql(self, text, columns):
        """As a user would write it. Snowflake takes a bare name for one in capitals."""
        names = rf"\b({'|'.join(columns)})\b"
        return re.sub(names, r'"\1"', text) if self.name == "snowflake" else text

    def writer(self):
        return open_writer(self.url)

    def load(self, **frames):
        with self.writer() as writer:
            writer.write(frames, replace=True)

    def execute(self, *statements):
        with self.writer() as writer:
            for statement in statements:
                writer.execute(statement)
