"""Parts a batch's rows into readings and lab results, and works out a gravity where none was measured."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from fermtwin.twin.analysis import UNFERMENTED_H
from fermtwin.twin.batch_log import BatchLog
from fermtwin.twin.errors import InputError
from fermtwin.twin.events import BatchStarted, Reading, Sample
from fermtwin.twin.ranges import LAB_RANGES, RANGES
from fermtwin.twin.units import plato_from_refractometer, plato_from_sugar

Row = tuple[datetime, dict[str, float]]


def batch_of(started: BatchStarted, rows: Sequence[Row]) -> BatchLog:
    """The rows come oldest first."""
    _stand_in(started, rows)
    log = BatchLog(started, [], [])
    for time, values in rows:
        about = {"tank_id": started.tank_id, "time": time}
        if read := {name: value for name, value in values.items() if name in RANGES}:
            log.readings.append(Reading.model_validate(about | read))
        if tested := {name: value for name, value in values.items() if name in LAB_RANGES}:
            log.samples.append(Sample.model_validate(about | tested))
    return log


def _stand_in(started: BatchStarted, rows: Sequence[Row]) -> None:
    """A refractometer's reading stands in for any missing gravity. Sugar is rougher, and only for a batch with none."""
    og_plato = started.og_plato
    by_sugar = not any(values.keys() & {"plato", "refractometer"} for _, values in rows)
    name, convert = ("sugar_g_l", plato_from_sugar) if by_sugar else ("refractometer", plato_from_refractometer)
    for time, values in rows:
        unfermented = time - started.time <= timedelta(hours=UNFERMENTED_H)
        if "plato" not in values and name in values:
            if og_plato is None and not unfermented:
                if by_sugar:
                    return
                raise InputError(f"batch {started.batch_id} needs its original gravity, to correct the refractometer")
            values["plato"] = round(convert(values[name], og_plato), 2)
        if og_plato is None and unfermented:
            og_plato = values.get("plato")
