"""Draws the lesson from a batch that has ended: how it went, and how well the twin forecast it.

The forecasts are made again from the record as it ended, each knowing only what had been measured, and the batches that
had ended, by its own time. So a slip that was put right does not count, and imported batches are scored too.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fermtwin.twin.alerts.observation import LATEST_WORT_H
from fermtwin.twin.batch.estimating import Estimator
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.curve import ATTENUATION
from fermtwin.twin.estimate.estimate import unwidened_outlook
from fermtwin.twin.estimate.fitting import fit_curve
from fermtwin.twin.estimate.gravities import Gravities
from fermtwin.twin.estimate.usual_curves import kinds_of, usual_curve
from fermtwin.twin.profiles.expectations import Expectations
from fermtwin.twin.profiles.golden import golden_plato
from fermtwin.twin.profiles.memory import CellarMemory
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.remarks import Remarks
from fermtwin.twin.schema.events import BatchLearnt
from fermtwin.twin.schema.lessons import FittedCurve, Habit, Lesson, Score
from fermtwin.twin.schema.ranges import OG_RANGE
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PH, PLATO, SLOT_H, TEMP, slot_of
from fermtwin.twin.series.history import UNNAMED

FEWEST_GRAVITIES = 4  # No curve is fitted to fewer gravities than this,
LEAST_FALL_PLATO = 0.3  # or to less of a fall.
FERMENTING_SHARE = 0.95  # A batch is fermenting, and is forecast from, until it has made this share of its fall.
MOST_ORIGINS = 6
SCORED_AHEAD_H = np.array([24.0, 48.0, 96.0])
LONGEST_GAP_H = 50.0  # The truth is interpolated between gravities that are at most this far apart.
LARGEST_RATIO = 100.0


def lesson_of(record: BatchRecord, models: Models) -> BatchLearnt:
    """Return what a record teaches. One that is running again, or has been withdrawn, takes its lesson back."""
    started, ended = record.started, record.course.ended
    is_blend = any(parent.is_blended for parent in record.parents.values())
    is_whole_ferment = ended is not None and not record.is_withdrawn and not is_blend
    return BatchLearnt(
        time=ended or started.time,
        record_id=record.id,
        revision=record.revision,
        brand=started.brand,
        style=started.style,
        yeast_strain=started.yeast_strain,
        lesson=_lesson(record, models) if is_whole_ferment else None,
    )


def lessons_in_turn(records: Iterable[BatchRecord], models: Models) -> Iterator[BatchLearnt]:
    """Yield the lessons of batches that no cellar has run, as one would have learnt them, the first to end first."""
    models = replace(models, memory=CellarMemory())
    for record in sorted(records, key=lambda record: record.course.ended or record.started.time):
        yield learn_from(record, models)


def learn_from(record: BatchRecord, models: Models) -> BatchLearnt:
    """Draw a record's lesson, and add it to `models.memory`."""
    learnt = lesson_of(record, models)
    models.memory.learn(learnt)
    return learnt


def _lesson(record: BatchRecord, models: Models) -> Lesson | None:
    series = record.series()
    # One that was first measured weeks after its pitch was split from another batch once it was beer.
    if series.first_plato is None or not len(series.ages_h(PLATO)) or series.first_h > LATEST_WORT_H:
        return None
    seen = Gravities.of(record, series)
    og_plato = seen.og_plato if seen.is_og_stated else float(seen.plato[:2].max())
    if len(seen.plato) < 2 or not OG_RANGE[0] <= og_plato <= OG_RANGE[1]:
        return None
    fall_plato = og_plato - seen.plato.min()
    fermenting_h = 24 * seen.days[np.argmax(seen.plato <= og_plato - FERMENTING_SHARE * fall_plato)]
    has_curve = len(seen.plato) >= FEWEST_GRAVITIES and fall_plato >= LEAST_FALL_PLATO
    has_curve = has_curve and not record.course.balance_at().unmeasured
    remarks = Remarks.of(record, math.inf)
    return Lesson(
        pitched=record.started.time,
        og_plato=round(og_plato, 2),
        by_hand=seen.by_hand,
        hours=(24 * seen.days).round(1).tolist(),
        plato=seen.plato.clip(-100, 100).round(2).tolist(),
        curve=_curve(Expectations(record.started), seen, og_plato) if has_curve else None,
        temp_c=_range(series.values(TEMP, fermenting_h, series.hours - fermenting_h)),
        ph=_range(series.values(PH, series.hours)),
        instruments={
            one.name: Habit(
                noise_plato=round(one.noise, 3), bias_plato=None if one.bias_spread is None else round(one.bias, 2)
            )
            for one in series.instruments
            if one.kind != "sample" and one.name != UNNAMED.strip()  # Unnamed sensors cannot be told apart.
        },
        called_normal=remarks.normal(series) if remarks.normal_h else None,
        score=_score(record, series, fermenting_h, models) if has_curve else None,
    )


def _curve(expected: Expectations, seen: Gravities, og_plato: float) -> FittedCurve:
    reached = 1 - seen.plato.min() / og_plato
    usual = {kind: usual_curve(kind, expected, og_plato) for kind in kinds_of(expected, og_plato)}
    kind = min(usual, key=lambda name: abs(usual[name][0][ATTENUATION] - reached))
    fitted = fit_curve(seen, og_plato, *usual[kind])
    names = ("fall_days", "lag_days", "rise", "decline", "reach")
    shape = dict(zip(names, np.exp(fitted[:ATTENUATION]).round(3).tolist(), strict=True))
    return FittedCurve(kind=kind, attenuation=round(fitted[ATTENUATION], 3), **shape)


def _range(values: Array) -> tuple[float, float] | None:
    """Return the lowest and the highest of some values, less a sensor's few strays."""
    if not len(values):
        return None
    low, high = np.quantile(values, (0.02, 0.98), method="nearest").round(2).tolist()
    return low, high


def _score(record: BatchRecord, series: CleanedSeries, fermenting_h: float, models: Models) -> Score | None:
    """Forecast a batch again from a few of its gravities, and compare that with what followed."""
    hours = series.hours - series.ages_h(PLATO)[::-1]
    plato = series.all_values(PLATO)
    candidates = np.flatnonzero(hours < fermenting_h)
    picks = np.linspace(0, len(candidates) - 1, min(len(candidates), MOST_ORIGINS)).round().astype(int)
    added_h = record.course.balance_at().sweetened_h or 0  # Nothing could have foretold an addition.
    estimator = Estimator(record, models)
    rows, twelve_hour_ratios = [], []
    for index in candidates[picks].tolist():
        at_h = hours[index] + SCORED_AHEAD_H
        truth = _truth(hours, plato, at_h)
        if np.isnan(truth).all() or hours[index] < added_h <= at_h[-1]:
            continue
        then = record.series(slot_of(hours[index]))
        foresight = estimator.foresight(then)
        foretold = unwidened_outlook(record, then, models.memory, foresight, SCORED_AHEAD_H)
        ratios = _ratios(foretold, truth)
        widening = models.memory.widening_at(record.time_at(then.hours), by_hand=foresight is None)
        golden = _golden(record, models.memory, plato[index], hours[index], series.og_plato or plato[0])
        misses = np.abs([foretold[:, 1] - truth, golden - truth])
        rows += np.column_stack([*misses, ratios <= widening.outlook, ratios])[np.isfinite(truth)].tolist()
        if foresight and np.isfinite(soon := _truth(hours, plato, hours[index : index + 1] + 12)).all():
            twelve_hour_ratios += _ratios(np.array([foresight.plato]), soon).tolist()
    if not rows:
        return None
    error_plato, golden_error_plato, inside_share, _ = np.mean(rows, axis=0).round(3).tolist()
    return Score(
        error_plato=error_plato,
        inside_share=inside_share,
        golden_error_plato=None if np.isnan(golden_error_plato) else golden_error_plato,
        outlook_ratios=[row[-1] for row in rows],
        twelve_hour_ratios=twelve_hour_ratios,
    )


def _truth(hours: Array, plato: Array, at_h: Array) -> Array:
    """Return the gravity at some hours, or NaN where none was measured near enough."""
    after = np.minimum(hours.searchsorted(at_h - SLOT_H), len(hours) - 1)
    is_known = (at_h <= hours[-1] + SLOT_H) & (
        (hours[after] <= at_h) | (hours[after] - hours[after - 1] <= LONGEST_GAP_H)
    )
    return np.where(is_known, np.interp(at_h, hours, plato), np.nan)


def _ratios(quantiles: Array, truth: Array) -> Array:
    """Return how far each truth lies from its median, as a share of the way to its interval's edge."""
    low, median, high = quantiles.T
    edge_plato = np.where(truth < median, median - low, high - median)
    return np.asarray(np.minimum(np.abs(truth - median) / np.maximum(edge_plato, 1e-3), LARGEST_RATIO).round(2))


def _golden(record: BatchRecord, memory: CellarMemory, plato: float, hours: float, og_plato: float) -> Array:
    relatives = memory.relatives(record.started, record.time_at(hours))
    earlier = [one for one in relatives.of_brand if one.curve] or [one for one in relatives.of_style if one.curve]
    if not earlier:
        return np.full(len(SCORED_AHEAD_H), np.nan)
    return golden_plato(earlier, max(og_plato, OG_RANGE[0]), plato, hours, SCORED_AHEAD_H)
