"""Turns a record's samples into its tracks and lab results, with a gravity for those that measured none directly."""

import math
from typing import TYPE_CHECKING

from fermtwin.twin.chemistry.lab_calculations import (
    UNFERMENTED_H,
    apparent_plato,
    corrected_sample,
    refractometer_plato,
)
from fermtwin.twin.chemistry.units import plato_from_sugar
from fermtwin.twin.schema.events import Sample
from fermtwin.twin.series.grid import SLOT_H, slot_of
from fermtwin.twin.series.history import BY_HAND, ROUGH_SAMPLES, SAMPLES, SUGARS, History

if TYPE_CHECKING:
    from fermtwin.twin.record.batch_record import BatchRecord


def add_samples_again(record: "BatchRecord", from_h: float) -> None:
    remove_samples(record, slot_of(from_h) * SLOT_H)
    add_samples(record, slot_of(from_h) * SLOT_H)


def last_rough_h(record: "BatchRecord") -> float:
    """Return the hour of the last sample whose gravity depends on earlier gravities."""
    samples = (entry.event for entry in record.entries.values() if isinstance(entry.event, Sample))
    return max((record.hours_at(sample.time) for sample in samples if _may_give_rough_plato(sample)), default=-1)


def remove_samples(record: "BatchRecord", from_h: float) -> None:
    for sample in record.events(from_h) if from_h < math.inf else ():
        if isinstance(sample, Sample):
            hours = record.hours_at(sample.time)
            record.history.strike(BY_HAND, hours, hours)
            record.lab.strike(hours, hours)


def add_samples(record: "BatchRecord", from_h: float) -> None:
    """Put the samples since an hour into the tracks and the lab results, oldest first."""
    for sample in record.events(from_h):
        if not isinstance(sample, Sample):
            continue
        hours = record.hours_at(sample.time)
        values, rough, _ = sample_values(record, sample)
        record.lab.add(corrected_sample(sample), hours, sugar_plato=rough if sample.plato is None else None)
        if values:
            record.history.add(SAMPLES, hours, values)
        if rough is not None:
            record.history.add(SUGARS if sample.plato is None else ROUGH_SAMPLES, hours, {"plato": rough})


def sample_values(record: "BatchRecord", sample: Sample) -> tuple[dict[str, float], float | None, str | None]:
    """Return what a sample measured, any rough gravity that it gives instead, and any reason why it gives none."""
    sample, hours = corrected_sample(sample), record.hours_at(sample.time)
    values = sample.measured()
    if _may_give_rough_plato(sample):
        pitched_plato = record.started.og_plato or record.series(slot_of(hours)).first_plato
        og_plato = record.course.balance_at(hours).enriched(pitched_plato) if pitched_plato else None
        if (rough := _rough_plato(sample, hours, og_plato, record.history)) is not None:
            values.pop("plato", None)
            return values, rough, None
        if values.pop("plato", None) is not None:
            return values, None, "a refractometer reading needs the original gravity: state it in the batch"
    if sample.plato is None and (sample.abv_percent is not None or sample.real_extract_plato is not None):
        if (plato := apparent_plato(sample, record.stated_og_plato(hours))) is None:
            reason = "alcohol or real extract needs the original gravity to give a gravity: state it in the batch"
            return values, None, reason
        values["plato"] = plato
    return values, None, None


def _may_give_rough_plato(sample: Sample) -> bool:
    if sample.plato is None:
        return sample.sugar_g_l is not None
    return sample.method == "refractometer"


def _rough_plato(sample: Sample, hours: float, og_plato: float | None, history: History) -> float | None:
    """Return the gravity that a refractometer implies or, in a batch that had had no gravity, that its sugar does.

    Both need the original gravity to allow for alcohol, except so soon after the pitch that there is none.
    """
    alcohol_is_known = bool(og_plato) or hours <= UNFERMENTED_H
    if sample.plato is not None:
        return refractometer_plato(sample.plato, og_plato) if alcohol_is_known else None
    had_gravity = any(
        next(tracks["plato"].points())[0] <= hours
        for instrument, tracks in history.tracks.items()
        if instrument not in (ROUGH_SAMPLES, SUGARS) and "plato" in tracks
    )
    if alcohol_is_known and sample.sugar_g_l is not None and not had_gravity:
        return round(plato_from_sugar(sample.sugar_g_l, og_plato), 2)
    return None
