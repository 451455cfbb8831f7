"""A cellar of 100 tanks with a long past: its whole log of inputs, and the state that release 0.1.0 has near the end.

Each tank is pitched every 14 days and emptied after 13, and has a float that reports every 15 minutes meanwhile. Each
reading is followed by its own tick, and each partition ticks every 15 s. The tanks brew ten simulated ales and lagers,
with recipes and advice on, and are at ten different ages.

Forecasting a year would take hours. So the release runs only the present batch of each of the ten, and its states are
copied to the tanks that brew the same. The log has no outputs.
"""

import json
import subprocess
import sys
from collections import defaultdict
from datetime import timedelta

import numpy as np
from confluent_kafka import Producer

from fermtwin.services.storage.topics import INPUTS, PARTITIONS, partition_of
from fermtwin.simulators import Brew, Scenario, draw_batches, simulate

TANKS = 100
KINDS = 10
STEP = timedelta(minutes=15)  # between two readings
TICK = timedelta(seconds=15)
STEPS_PER_DAY = timedelta(days=1) // STEP
TICKS_PER_STEP = STEP // TICK
TICKS_PER_KIND = TICKS_PER_STEP // KINDS  # The kinds report in turn, this many ticks apart.
BATCH_STEPS, CYCLE_STEPS = 13 * STEPS_PER_DAY, 14 * STEPS_PER_DAY
# The snapshot is this far from the log's end. Twelve hours is about the most that lies between two snapshots here.
STEPS_AFTER_SNAPSHOT = STEPS_PER_DAY // 2
RECIPES = {"ale": {"temp_c": 19, "min_c": 17, "max_c": 22}, "lager": {"temp_c": 12, "min_c": 9, "max_c": 15}}
TANK_IDS = [f"T{number}" for number in range(TANKS)]

_RUN_RELEASE = """
import json, sys
from fermtwin.control import Cellar
from fermtwin.twin import parse_input
cellar = Cellar()
cellar.process([parse_input(line) for line in sys.stdin])
json.dump({name: state.decode() for name, state in cellar.snapshot().items()}, sys.stdout)
"""


class History:
    """The inputs of the cellar up to `end`. A step is a quarter of an hour, and the last one is step -1."""

    def __init__(self, end):
        self.end = end.replace(second=0, microsecond=0)
        self._styles = [list(RECIPES)[kind % len(RECIPES)] for kind in range(KINDS)]
        brews = [Brew(style=style, recipe=RECIPES[style], jacket="heating-and-cooling") for style in self._styles]
        random, hours = np.random.default_rng(0), np.arange(CYCLE_STEPS) * (STEP / timedelta(hours=1))
        self._values = []  # by kind, the gravity and the temperature at each step of a batch
        for run in simulate(draw_batches(Scenario(days=14, tank=brews))):
            truth = np.array([np.interp(hours, run.truth_hours, run.truth[name]) for name in ("plato", "temp_c")])
            self._values.append((truth + random.normal(0, 0.03, truth.shape)).round(3).T.tolist())

    def values(self, kind, step):
        return self._values[kind][_age_steps(kind, step)]

    def release_states(self, environment):
        """Return each partition's states as the release, which that environment runs, has them at the snapshot."""
        lines = []
        for step in range(-CYCLE_STEPS, -STEPS_AFTER_SNAPSHOT):
            stamps = self._stamps(step)
            for kind in range(KINDS):
                if step >= -_age_steps(kind, 0):
                    stamp = stamps[kind * TICKS_PER_KIND]
                    lines += [self._event(f"kind-{kind}", kind, step, stamp), _tick(stamp)]
        lines.append(_tick(stamps[-1]))
        command = [sys.executable, "-P", "-c", _RUN_RELEASE]
        one_thread = environment | {"OMP_NUM_THREADS": "1"}
        saved = json.loads(subprocess.check_output(command, input=b"\n".join(lines), env=one_thread))
        shared = {name: state.encode() for name, state in saved.items() if not name.startswith("tank:")}
        hours = json.loads(shared["hours"])
        states, own_hours = defaultdict(lambda: dict(shared)), defaultdict(dict)
        for number, tank_id in enumerate(TANK_IDS):
            model, home = f"kind-{number % KINDS}", partition_of(tank_id, PARTITIONS)
            states[home][f"tank:{tank_id}"] = saved[f"tank:{model}"].replace(model, tank_id).encode()
            own_hours[home][tank_id] = hours[model]
            states[home]["hours"] = json.dumps(own_hours[home]).encode()
        return dict(states)

    def write(self, site, days):
        """Write the last days into an installation's log. Return each partition's offset at the snapshot."""
        write_runs = _write_to_kafka if site.broker else _write_to_file
        write_runs(site, self._runs(range(-days * STEPS_PER_DAY, -STEPS_AFTER_SNAPSHOT)))
        with site.storage.open_partition_reader() as log:
            positions = {number: log.last_position(number) for number in range(PARTITIONS)}
            write_runs(site, self._runs(range(-STEPS_AFTER_SNAPSHOT, 0)))
            for number in range(PARTITIONS):
                log.mark_published(number, log.last_position(number))
        return positions

    def _runs(self, steps):
        """Yield the partition, the key and the values of each event, and of each run of ticks, in order."""
        tanks = defaultdict(lambda: defaultdict(list))  # by partition, and then by kind
        for number, tank_id in enumerate(TANK_IDS):
            tanks[partition_of(tank_id, PARTITIONS)][number % KINDS].append(tank_id)
        for step in steps:
            stamps = self._stamps(step)
            ticks = [_tick(stamp) for stamp in stamps]
            for home, by_kind in tanks.items():
                written = 0
                for kind in sorted(by_kind):
                    if _age_steps(kind, step) > BATCH_STEPS:
                        continue
                    turn = kind * TICKS_PER_KIND
                    if turn > written:
                        yield home, None, ticks[written:turn]
                    for tank_id in by_kind[kind]:
                        yield home, tank_id.encode(), [self._event(tank_id, kind, step, stamps[turn])]
                        yield home, None, [ticks[turn]]
                    written = turn
                yield home, None, ticks[written:]

    def _stamps(self, step):
        began = (self.end + step * STEP).replace(tzinfo=None)
        return [f"{(began + tick * TICK).isoformat()}Z" for tick in range(TICKS_PER_STEP)]

    def _event(self, tank_id, kind, step, stamp):
        age_steps, about = _age_steps(kind, step), {"v": 1, "tank_id": tank_id, "time": stamp}
        if age_steps == 0:
            style = self._styles[kind]
            facts = {"style": style, "brand": f"Brand {kind}", "recipe": RECIPES[style], "volume_l": 2_000}
            return json.dumps(
                {"type": "batch_started", **about, "batch_id": f"{tank_id} {stamp[:10]}", **facts}
            ).encode()
        if age_steps == BATCH_STEPS:
            return json.dumps({"type": "batch_ended", **about}).encode()
        plato, temp_c = self._values[kind][age_steps]
        values = f'"sensor_id":"{tank_id}","plato":{plato},"temp_c":{temp_c}'
        return f'{{"type":"reading","v":1,"tank_id":"{tank_id}","time":"{stamp}",{values}}}'.encode()


def _age_steps(kind, step):
    """Return how long before a step a kind was last pitched. At the end, the kinds are 1 to 12 days old."""
    return (step + STEPS_PER_DAY + kind * 117) % CYCLE_STEPS


def _tick(stamp):
    return f'{{"type":"tick","v":1,"time":"{stamp}","accepted":false}}'.encode()


def _write_to_kafka(site, runs):
    """Write with librdkafka, which is ten times quicker than the service's own client."""
    with site.other_client(Producer, {"linger.ms": 200, "queue.buffering.max.messages": 1_000_000}) as producer:
        for count, (partition, key, values) in enumerate(runs):
            for value in values:
                producer.produce(INPUTS, value, key, partition)
            if count % 100_000 == 0:
                producer.flush()
        producer.flush()


def _write_to_file(site, runs):
    """Write the rows themselves, with one for each run of ticks, as the service would have left them."""
    with site.storage.open_partition_reader() as log:
        ends = log.committed_ends(range(PARTITIONS))

    def rows():
        for partition, key, values in runs:
            yield INPUTS, partition, ends[partition], len(values), 0, key, values[0]
            ends[partition] += len(values)

    with site.storage.database.transaction() as connection:
        connection.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", rows())
    site.storage.database.close()  # This folds the write-ahead log into the file.
