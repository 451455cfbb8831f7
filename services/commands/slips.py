"""Finds the likely slips in an entry: values that could be true, but are more probably mistyped.

A sample outranks the sensors, and an amount changes the alcohol, so a person is asked before either is believed.
"""

from collections.abc import Callable
from copy import deepcopy
from datetime import datetime, timedelta
from typing import NamedTuple

from fermtwin.services.queries import CellarQueries
from fermtwin.twin.chemistry.units import KG_PER_LB
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.entries import id_of
from fermtwin.twin.schema.events import Addition, BatchStarted, EntryInput, Fill, Sample, Transfer
from fermtwin.twin.series.grid import PLATO, SLOT_H, TEMP

SLIP_PLATO = 2.0  # Two honest readings of one gravity differ by less.
FASTEST_PLATO_PER_DAY = 8.0  # Gravity may also have fallen this fast between them.
SLIP_C = 8.0  # A tank's temperature seldom moves so far between readings.
FREEZES_C = -3.0
REPEATED_WITHIN = timedelta(hours=2)  # The same addition again within this time is probably the same one.
FITS_WITHIN = 1.005  # This allows for volumes that were rounded in another unit.
_KG_PER = {"g": 0.001, "kg": 1.0, "oz": KG_PER_LB / 16, "lb": KG_PER_LB}


class LikelySlip(InputError):
    """An entry that was not saved, and that a person may confirm and send again."""


class _Measured(NamedTuple):
    value: float
    time: datetime


def check_values(queries: CellarQueries, record: BatchRecord, event: EntryInput) -> None:
    """Raise `LikelySlip` for an unlikely value. Of an entry that the record has, only what changes is checked."""
    before = _standing(record, event)
    if isinstance(event, Sample):
        _check_sample(queries, record, event, before if isinstance(before, Sample) else None)
    elif isinstance(event, Addition) and not _is_same(event, before, "kind", "amount", "amount_unit", "extract_kg"):
        _check_sugar(queries, event)
        _check_repeat(queries, record, event)


def check_room(queries: CellarQueries, record: BatchRecord | None, event: EntryInput) -> None:
    """Raise `LikelySlip` if an entry, new or corrected, would put more in a tank than the register says it holds."""
    before = _standing(record, event) if record else None
    if not isinstance(event, BatchStarted | Addition | Fill | Transfer):
        return
    if _is_same(event, before, "volume_l", "to_tank_id"):
        return
    held_l = (record.volume_l if record else None) or 0
    tank_id = record.stay.tank_id if record else event.tank_id
    more_l = (event.volume_l or 0) - (getattr(before, "volume_l", None) or 0)
    if isinstance(event, Transfer):
        if event.to_tank_id is None:
            return
        tank_id, more_l = event.to_tank_id, held_l if event.volume_l is None else more_l
        there = queries.summary(tank_id).batch
        other = queries.record(there.id) if there and (record is None or there.id != record.id) else None
        held_l = (other.volume_l if other else None) or 0
    tank = queries.read_registry().tank(tank_id)
    if more_l > 0 and tank and tank.volume_l and held_l + more_l > FITS_WITHIN * tank.volume_l:
        volume = queries.display_units.volume
        raise LikelySlip(f"{tank.name} holds {volume(tank.volume_l)}, and this would make {volume(held_l + more_l)}")


def _standing(record: BatchRecord, event: EntryInput) -> EntryInput | None:
    """Return the version of an entry that the record has now."""
    entry = record.entries.get(id_of(event))
    return entry.event if entry and not entry.is_withdrawn else None


def _is_same(event: EntryInput, before: EntryInput | None, *names: str) -> bool:
    return before is not None and all(getattr(event, name, None) == getattr(before, name, None) for name in names)


def _check_repeat(queries: CellarQueries, record: BatchRecord, addition: Addition) -> None:
    """Two people may log one addition, and a part that was split off already has those of its parent."""
    for entry_id, entry in record.entries.items():
        other = entry.event
        is_alike = isinstance(other, Addition) and _is_same(addition, other, "kind", "name", "amount", "extract_kg")
        is_near = abs(other.time - addition.time) <= REPEATED_WITHIN
        if is_alike and is_near and not entry.is_withdrawn and entry_id != id_of(addition):
            raise LikelySlip(f"The same addition is already logged for {queries.display_units.moment(other.time)}")


def _check_sugar(queries: CellarQueries, addition: Addition) -> None:
    if addition.amount is None:
        return
    if addition.extract_kg is None and addition.kind in ("sugar", "fruit"):
        raise LikelySlip("Without the sugar in it, the batch's alcohol cannot be worked out")
    if addition.extract_kg and addition.amount_unit in _KG_PER:
        amount_kg, weight = addition.amount * _KG_PER[addition.amount_unit], queries.display_units.weight
        if addition.extract_kg > FITS_WITHIN * amount_kg:
            raise LikelySlip(
                f"{weight(addition.extract_kg)} of sugar is more than the {weight(amount_kg)} that went in"
            )


def _check_sample(queries: CellarQueries, record: BatchRecord, sample: Sample, before: Sample | None) -> None:
    display, now = queries.display_units, queries.now()
    if before:  # The value that is being corrected is no measure of the right one.
        record = deepcopy(record)
        record.give_up([id_of(sample)])

    def slip(value: float, other: _Measured, which: str, worded: Callable[[float], str]) -> LikelySlip:
        return LikelySlip(
            f"{worded(value)} is far from the {which}, {worded(other.value)} {display.ago(other.time, now)}"
        )

    temp_c = None if _is_same(sample, before, "temp_c", "time") else sample.temp_c
    if temp_c is not None:
        last, _ = _neighbours(record, TEMP, sample.time)
        if last and abs(temp_c - last.value) > SLIP_C:
            raise slip(temp_c, last, "last", display.units.temp)
        if temp_c < FREEZES_C or (last is None and temp_c < 0):  # A first one in °C may have been typed as °F.
            raise LikelySlip(f"{display.units.temp(temp_c)} would be frozen, or nearly")
    # A refractometer's reading includes the alcohol, so it cannot be compared with a gravity.
    if sample.plato is None or sample.method == "refractometer" or _is_same(sample, before, "plato", "method", "time"):
        return
    this = _Measured(sample.plato, sample.time)
    last, following = _neighbours(record, PLATO, sample.time)
    if last is None and record.og_plato is not None:
        last = _Measured(record.og_plato, record.started.time)
    if last and not _can_follow(last, this):
        raise slip(this.value, last, "last", display.units.gravity)
    if following and not _can_follow(this, following):
        raise slip(this.value, following, "next", display.units.gravity)


def _can_follow(earlier: _Measured, later: _Measured) -> bool:
    largest_fall_plato = SLIP_PLATO + FASTEST_PLATO_PER_DAY * ((later.time - earlier.time) / timedelta(days=1))
    return -largest_fall_plato <= later.value - earlier.value <= SLIP_PLATO


def _neighbours(record: BatchRecord, channel: int, time: datetime) -> tuple[_Measured | None, _Measured | None]:
    """Return the measured half hours that lie next before and next after a time. Its own counts as before."""
    series = record.series()
    last = following = None
    for age_h in series.ages_h(channel).tolist():
        began = record.time_at(series.hours - age_h - SLOT_H)
        value = float(series.values(channel, SLOT_H, age_h)[0])
        middle = began + timedelta(hours=SLOT_H / 2)
        if began <= time:
            last = _Measured(value, min(middle, time))
            break
        following = _Measured(value, middle)
    return last, following
