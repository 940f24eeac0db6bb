"""Understanding an earlier reading of a date that has been set since."""

import random
from contextlib import closing
from dataclasses import dataclass
from itertools import permutations
from math import inf

import pytest

from memoryd.host.state.catalog import Catalog
from memoryd.host.state.dates import Dates

HOUR = 3600


@dataclass
class Machine:
    true_time: float = 1e9
    error: float = 0
    booted: float = 1e9 - HOUR
    boot_id: str = "first"

    def now(self):
        return self.true_time + self.error

    def uptime(self):
        return self.true_time - self.booted


@pytest.fixture
def catalog(tmp_path):
    with closing(Catalog(str(tmp_path), 0)) as catalog:
        yield catalog


@pytest.mark.parametrize("seed", range(20))
def test_the_period_holds_the_true_moment(catalog, seed):
    draw, machine, readings = random.Random(seed), Machine(), []
    dates = Dates(machine, catalog)
    for number in range(40):
        machine.true_time += draw.randint(1, HOUR)
        match draw.choice(["set", "pause", "restart", "reboot", "read", "read"]):
            case "set":
                machine.error = draw.randint(-5 * HOUR, 5 * HOUR)
            case "pause":
                machine.true_time += HOUR
                machine.booted += HOUR
            case "restart":
                dates = Dates(machine, catalog)
            case "reboot":
                machine.boot_id, machine.booted = str(number), machine.true_time - 30
                dates = Dates(machine, catalog)
            case "read":
                readings.append((machine.now(), machine.true_time))
        dates.look()
        ago = draw.randint(0, 10 * HOUR)
        if foreign := dates.as_shown(machine.now() - ago):
            assert dates.when(foreign).latest >= machine.now() - ago
        for reading, true_time in readings:
            earliest, latest = dates.when(reading)
            assert earliest <= true_time + machine.error <= latest


@pytest.mark.parametrize("ago", [5, 30, 2 * HOUR])
def test_another_hosts_date_does_not_follow_a_step_that_came_before_it_was_heard(catalog, ago):
    dates = Dates(machine := Machine(), catalog)
    machine.true_time += 10
    dates.look()
    machine.error = HOUR
    machine.true_time += 10
    assert dates.when(dates.as_shown(machine.now() - ago)).latest == machine.now() - ago


@pytest.mark.parametrize("step", [HOUR / 2, 2 * HOUR])
def test_the_older_reading_is_known_after_the_date_was_set_back(catalog, step):
    dates, readings = Dates(machine := Machine(), catalog), []
    for passing, error in (10, 0), (HOUR, 0), (10, -step), (10, -step):
        machine.true_time += passing
        machine.error = error
        dates.look()
        readings.append(machine.now())
    for one, other in permutations([*readings, inf], 2):
        assert dates.older()(one, other) == min(one, other, key=[*readings, inf].index)


def test_a_date_that_was_never_set_leaves_no_doubt(catalog):
    dates, reading = Dates(machine := Machine(), catalog), machine.now()
    machine.true_time += HOUR
    machine.boot_id, machine.booted = "second", machine.true_time - 30
    dates = Dates(machine, catalog)
    assert dates.when(reading) == (reading, reading)
    assert dates.when(reading - HOUR) == (reading - HOUR, reading - HOUR)
    assert dates.when(reading + 2 * HOUR) == (0, machine.now())
