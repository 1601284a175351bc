"""Whatever befalls a run, the store opens whole and the next run loses no incident or alert."""

import os
import random
import signal
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from tests.alerts.fakes import Webhook
from tests.faults.story import DAYS, TOLD, assert_all_is_right, monitor, told

KILLS = int(os.environ.get("TIDEGAUGE_KILLS", 20))


def test_kills_at_random_moments(forks, location, hook):
    chance, kills, wanted = random.Random(0), 0, KILLS if location == "store" else KILLS // 4
    for story in count():
        store = f"{location}{'?schema=s' * (location != 'store')}{story}"
        with closing(Webhook()) as hook:
            lasts = forks.run(*monitor(DAYS[0], f"timing{story}", hook)).cpu
            hook.requests.clear()
            for day in DAYS:
                command = monitor(day, store, hook)
                # Each kill is later than the last, so it meets what that one left behind.
                for share in sorted(chance.random() for _ in range(3)):
                    ended = forks.run(*command, die_after=lasts * share)
                    assert ended.code in (0, -signal.SIGPROF), ended.output
                    kills += ended.code != 0
                assert (ended := forks.run(*command)).code == 0, ended.output
                assert_all_is_right(day, store, hook)
                if kills >= wanted:
                    return


@pytest.mark.parametrize("name", ["orders.parquet", "orders.csv"])
def test_a_disk_that_fills(forks, hook, name):
    """No file may grow past a size, which rises until the run gets through."""
    for day in DAYS[:2]:
        command, size = monitor(day, "store", hook, name), 0
        while (ended := forks.run(*command, largest_file=size)).code:
            print(size, ended.output)
            assert ended.code == 2, ended.output
            size += 20_000
        assert size
        assert_all_is_right(day, "store", hook)


def test_eight_at_once(forks, location, hook):
    for day in DAYS[:2]:
        ended = forks.run(*monitor(day, location, hook), copies=8)
        assert ended.codes == [0] * 8, ended.output
        assert_all_is_right(day, location, hook)
    assert len(hook.requests) == 2
