"""Gives a batch's whole curves, of which a running twin looks only at the last six weeks."""

from array import array
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.series.grid import PLATO, slot_of
from fermtwin.twin.series.track import Track

MOST_THINNED_SLOTS = 3 * 365 * 48  # It bounds the work for a batch whose pitch has the wrong year.
MOST_CURVE_POINTS = 120


class GravityCurve(NamedTuple):
    """A batch's measured gravity, by the hours from its pitch, in few enough points to draw beside others."""

    hours: list[float]
    plato: list[float]

    @classmethod
    def of(cls, record: BatchRecord) -> "GravityCurve":
        return cls(*with_whole_curves(record).series().thinned(PLATO, MOST_CURVE_POINTS))


def with_whole_curves(record: BatchRecord) -> BatchRecord:
    """Return a record, only for reading, whose grid includes its thinned start, which has a value every 3 h."""
    history = record.history
    first_slots = [slot_of(track.older_hours[0]) for track in history.tracks_of() if track.older_hours]
    if not first_slots:
        return record
    first_slot = max(min(first_slots), history.first_slot - MOST_THINNED_SLOTS)
    tracks = {
        instrument: {name: _from_slot(track, first_slot) for name, track in by_name.items()}
        for instrument, by_name in history.tracks.items()
    }
    whole = copy(record)
    whole.history = replace(history, first_slot=first_slot, tracks=tracks)
    return whole


def _from_slot(track: Track, first_slot: int) -> Track:
    medians = track.span(first_slot, track.end_slot)
    for hours, value in zip(track.older_hours, track.older_values, strict=True):
        if slot_of(hours) >= first_slot:
            medians[slot_of(hours) - first_slot] = value
    return replace(track, first_slot=first_slot, medians=medians, older_hours=array("d"), older_values=array("d"))
