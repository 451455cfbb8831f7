"""How far out the day is on which a tank should come free: python benchmarks/hand_log.py FILE

A completed batch counts if three of its brand were pitched before it. The date is the one that its status gave at its
first sample from day 3 on, in a cellar that walks forward in time. The truth is its last row.
"""

import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from fermtwin.control import Cellar
from fermtwin.services.playback import separated, tank_events
from fermtwin.twin import ModeSet, Tick
from fermtwin.twin.logs import read_log

EARLIER_BATCHES = 3
DAY = timedelta(days=1)


def has_two_days(log):
    hours, _ = log.arrays()["plato"]
    return len(np.unique(np.round(hours[hours < 21.5 * 24] / 24))) > 1


def asked_at(log, logs):
    """Return when to ask for a batch's date, or None if it does not count."""
    started = log.started
    earlier = sum(one.started.brand == started.brand and one.started.time < started.time for one in logs)
    times = (started.time + timedelta(hours=hours) for hours in log.arrays()["plato"][0].tolist() if hours >= 72)
    time = next((time for time in times if time < log.last_time), None)
    return time if earlier >= EARLIER_BATCHES and started.tank_id == started.batch_id else None


def main(file):
    logs = separated(read_log(Path(file)).batches)
    measured = [log for log in logs if has_two_days(log)]
    questions = [(time, log) for log in measured if (time := asked_at(log, measured))]
    events, cellar, rows = tank_events(logs), Cellar(), []
    for time, log in sorted(questions, key=lambda question: question[0]):
        while events[0].time <= time:
            event = events.pop(0)
            off = [ModeSet(tank_id=event.tank_id, time=event.time, mode="off")] if event.type == "batch_started" else []
            cellar.process([Tick(time=event.time, accepted=True), event, *off])
        cellar.process([Tick(time=time + timedelta(minutes=1))])
        batch = cellar.status(log.started.tank_id).batch
        rows.append({"answered": batch.free is not None})
        if batch.free:
            rows[-1] |= {
                "tank free": abs(batch.free.median - log.last_time) / DAY,
                "the finish alone": abs(batch.finish.median - log.last_time) / DAY,
                "coverage": batch.free.low <= log.last_time <= batch.free.high,
            }
    print(f"Days from the last row, in {len(rows)} completed batches")
    print(pd.DataFrame(rows).astype(float).agg(["mean", "median"]).round(2))


if __name__ == "__main__":
    main(*sys.argv[1:])
