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

    def writer(self):
        return open_writer(self.url)

    def load(self, **frames):
        with self.writer() as writer:
            writer.write(frames, replace=True)

    def execute(self, *statements):
        with self.writer() as writer:
            for statement in statements:
                writer.execute(statement)
