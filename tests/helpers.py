"""Made-up tanks whose right answers are known."""

import math
import time
from datetime import UTC, datetime, timedelta

import numpy as np

from fermtwin.control import Cellar
from fermtwin.twin import BatchStarted, ModeSet, Reading, Tick

PITCH = datetime(2024, 5, 1, tzinfo=UTC)
TANK = "FV1"


def at(hours):
    return PITCH + timedelta(hours=float(hours))


def s_curve(og=12.0, final=2.4, midpoint_h=44.0, per_h=0.11):
    return lambda hours: final + (og - final) / (1 + math.exp(per_h * (hours - midpoint_h)))


def lines(*points):
    """A curve through (hours, value) points."""
    return lambda hours: float(np.interp(hours, *zip(*points, strict=True)))


ALE = s_curve()


def readings(until_h, plato=ALE, temp_c=20.0, from_h=0.0, every_h=0.5, tank_id=TANK, noise=0.02, **more):
    """Each field is a constant, a function of hours, or None. The noise depends only on the hour."""
    made = []
    for hours in np.arange(from_h, until_h + 1e-9, every_h).tolist():
        fields = {"plato": plato, "temp_c": temp_c, **more}
        fields = {name: value(hours) if callable(value) else value for name, value in fields.items()}
        errors = np.random.default_rng(round(hours * 3600)).normal(0, noise, 2).tolist()
        for name, error in zip(("plato", "temp_c"), errors, strict=True):
            fields[name] = None if fields[name] is None else round(fields[name] + error, 3)
        made.append(Reading(tank_id=tank_id, time=at(hours), **fields))
    return made


def started(hours=0, tank_id=TANK, batch_id="B1", **fields):
    return BatchStarted(tank_id=tank_id, time=at(hours), batch_id=batch_id, **fields)


def unadvised(tank_id=TANK, **fields):
    """A batch with advice switched off, which makes it several times quicker to run."""
    return [started(tank_id=tank_id, **fields), ModeSet(tank_id=tank_id, time=PITCH, mode="off")]


def tick(hours, **fields):
    return Tick(time=at(hours), **fields)


def in_order(*streams):
    return sorted((event for stream in streams for event in stream), key=lambda event: event.time)


def run(*streams):
    return Cellar().process([event for stream in streams for event in stream])


def only(kind, outputs):
    return [output for output in outputs if output.type == kind]


def alerts(outputs, kind=None, state="raised"):
    return [alert for alert in only("alert", outputs) if kind in (None, alert.kind) and state in (None, alert.state)]


def kinds(outputs):
    return [alert.kind for alert in alerts(outputs)]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting, after {seconds} s"
        time.sleep(0.1)
    return result
