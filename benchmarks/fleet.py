"""Thousands of simulated tanks in mid-batch, each reporting once a minute.

Running each up to its age would take hours. So sixty are run, and their states copied under other names.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby

import numpy as np

from fermtwin.control import Cellar
from fermtwin.services.storage.topics import PARTITIONS, partition_of
from fermtwin.simulators import Brew, Scenario, draw_batches, simulate
from fermtwin.twin import Reading, Tick
from fermtwin.twin.schema.events import to_json
from release import release_environment

KINDS = 60  # This many batches are really run.
OLDEST_H = 240
EPOCH = datetime.fromisoformat("2025-01-01T00:00:00Z")
NOISE = {"plato": 0.03, "temp_c": 0.03, "ph": 0.01, "setpoint_c": 0}
TASKS = [{"action": "dry_hop", "attenuation_percent": 60}, {"action": "harvest_yeast", "day": 9}]
CHECKPOINTED = timedelta(hours=1)  # The end of the history is saved minute by minute, as a worker would have saved it.
_TIME = re.compile(r'"(\d{4}-\d\d-\d\dT[\d:.]+Z)"')
_SNAPSHOT_OF_INPUTS = """
import json, sys
from fermtwin.control import Cellar
from fermtwin.twin import parse_input
cellar = Cellar()
cellar.process([parse_input(line) for line in sys.stdin])
json.dump({name: state.decode() for name, state in cellar.snapshot().items()}, sys.stdout)
"""


class Fleet:
    """Ales and lagers up to ten days old, with a recipe, tasks and advice on. Their half hours close evenly spread."""

    def __init__(self):
        recipes = {"ale": {"temp_c": 19, "min_c": 17, "max_c": 22}, "lager": {"temp_c": 12, "min_c": 9, "max_c": 15}}
        equipment = {"sensor": "inline", "jacket": "heating-and-cooling"}
        brews = [
            Brew(style=style, recipe=recipe | {"aim": aim, "tasks": TASKS}, **equipment)
            for _ in range(KINDS // 4)
            for style, recipe in recipes.items()
            for aim in ("follow", "speed")
        ]
        self.runs = list(simulate(draw_batches(Scenario(days=12, tank=brews))))
        self.ages_h = [round(OLDEST_H * (kind + 1) / KINDS) + kind * 37 % KINDS / 60 for kind in range(KINDS)]
        self._random = np.random.default_rng(0)
        self._starts, self._history = [], []
        for kind, (run, age_h) in enumerate(zip(self.runs, self.ages_h, strict=True)):
            self._starts.append(run.batch.started(EPOCH - timedelta(hours=age_h)))
            minutes = [ago for ago in range(round(60 * age_h) - 1, -1, -1) if ago < 480 or ago % 15 == 0]
            for ago, values in zip(minutes, self.values(kind, -np.array(minutes) / 60), strict=True):
                self._history.append(Reading(tank_id=run.batch.name, time=EPOCH - timedelta(minutes=ago), **values))
        self._history.sort(key=lambda reading: reading.time)

    @cached_property
    def _saved(self):
        """The checkpoint of the batches that are really run."""
        cellar, saved = Cellar(), {}
        cellar.process([Tick(time=EPOCH), *self._starts])
        for _, readings in groupby(self._history, key=lambda reading: max(reading.time, EPOCH - CHECKPOINTED)):
            cellar.process(readings)
            saved |= cellar.checkpoint()
        return {name: state.decode() for name, state in saved.items()}

    @cached_property
    def _saved_by_release(self):
        """The same, as the release's own code makes it from the same readings. It had no tasks."""
        starts = [start.model_dump_json(exclude_none=True, exclude={"recipe": {"tasks"}}) for start in self._starts]
        inputs = "\n".join([to_json(Tick(time=EPOCH)), *starts, *map(to_json, self._history)])
        with release_environment() as environment:
            command = [sys.executable, "-P", "-c", _SNAPSHOT_OF_INPUTS]
            return json.loads(subprocess.check_output(command, input=inputs, env=environment, text=True))

    def values(self, kind, hours):
        """Return what the sensor of one kind of batch reads, some hours from now."""
        run, columns = self.runs[kind], []
        for name, noise in NOISE.items():
            truth = np.interp(self.ages_h[kind] + hours, run.truth_hours, run.truth[name])
            columns.append((truth + self._random.normal(0, noise, len(hours))).round(3).tolist())
        return [dict(zip(NOISE, row, strict=True)) for row in zip(*columns, strict=True)]

    def states(self, tanks, now, of_release=False):
        """Return, for each partition, the states that `Cellar.restore` takes."""
        saved = self._saved_by_release if of_release else self._saved
        by_tank = defaultdict(dict)
        for key, state in saved.items():
            prefix, _, name = key.partition(":")
            # People have seen the standing alerts, or the phone would get thousands at the start.
            by_tank[name][prefix] = state.replace('"acknowledged":false', '"acknowledged":true')
        states = defaultdict(lambda: {"clock": json.dumps({"now": now.isoformat(), "ticking": True}).encode()})
        for number in range(tanks):
            name, shift = self.runs[number % KINDS].batch.name, _offset(number, tanks) + (now - EPOCH)
            for prefix, state in by_tank[name].items():
                copied = _shifted(state.replace(name, f"T{number}"), shift)
                states[partition_of(f"T{number}", PARTITIONS)][f"{prefix}:T{number}"] = copied.encode()
        return states

    def readings(self, tanks, now, minutes):
        """Yield the time, the tank and the JSON of every reading, oldest first."""
        values = [self.values(kind, np.arange(1, minutes + 1) / 60) for kind in range(KINDS)]
        for minute in range(minutes):
            for number in range(tanks):
                time = now + _offset(number, tanks) + timedelta(minutes=minute + 1)
                reading = {"tank_id": f"T{number}", "time": time.isoformat(), **values[number % KINDS][minute]}
                yield time, f"T{number}", json.dumps(reading).encode()


def _offset(number, tanks):
    """Return a tank's place in the minute, so that the readings are evenly spread."""
    return timedelta(seconds=round(60 * number / tanks - 60, 3))


def _shifted(state, shift):
    return _TIME.sub(lambda found: f'"{(datetime.fromisoformat(found[1]) + shift).isoformat()}"', state)
