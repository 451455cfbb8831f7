"""Drafts a brand's process from what most of its latest ended batches did."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any, NamedTuple, get_args

import numpy as np

from fermtwin.services.archive.curves import with_whole_curves
from fermtwin.services.archive.summary import ArchivedBatch
from fermtwin.services.processes.draft import ProcessDraft, drafted
from fermtwin.services.queries import CellarQueries
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import Addition, EntryInput
from fermtwin.twin.schema.outputs import TaskAction
from fermtwin.twin.series.grid import TEMP
from fermtwin.twin.tasks.completion import KNOCKOUT_H, SAME_OCCASION, action_of, crashed_h

LATEST_BATCHES = 10
PRIMARY_UNTIL_H = 72.0  # A batch's first temperature is its median up to this hour.
REST_ABOVE_C = 1.5  # A batch that later runs this much warmer has had a rest.
LEAST_ATTENUATION_PERCENT = 20.0  # A batch that shows less was not measured to its end.


class _Temperatures(NamedTuple):
    """One batch's temperature schedule. A field is None if it had no such step."""

    primary_c: float
    rest_c: float | None
    rest_h: float | None
    crash_c: float | None
    crash_h: float | None
    range_c: tuple[float, float]  # its lowest and highest before any crash, leaving out the cooling of its wort


def draft_from_history(queries: CellarQueries, brand: str) -> ProcessDraft:
    """Return a draft from a brand's batches in the archive, or raise an error if none has ended."""
    brand = brand.strip()
    if not brand:
        raise InputError("say which brand to draft a process for")
    summaries, _ = queries.archive.search(brand=brand, running=False, limit=LATEST_BATCHES)
    records = [record for one in summaries if (record := queries.archive.record(one.record_id))]
    if not records:
        raise InputError(f"no batch of {brand} has ended yet, so there is nothing to draft from")
    return draft_from(summaries, records, queries.display_units.units)


def draft_from(summaries: Sequence[ArchivedBatch], records: Sequence[BatchRecord], units: Units) -> ProcessDraft:
    """Return a draft from one brand's batches, newest first."""
    schedules = [schedule for record in records if (schedule := _temperatures(record))]
    steps, crash_h = _steps(schedules), _usual(one.crash_h for one in schedules)
    tasks = [task for action in get_args(TaskAction) for task in _tasks(records, action)]
    if crash_h is not None and not any(task["action"] == "crash" for task in tasks):
        tasks.append({"action": "crash", "day": _to_half_a_day(crash_h)})
    attenuations = [
        100 * (1 - one.final_plato / one.og_plato) for one in summaries if one.og_plato and one.final_plato is not None
    ]
    expected = {
        "og_plato": _median([one.og_plato for one in summaries if one.og_plato]),
        "attenuation_percent": _median([one for one in attenuations if one >= LEAST_ATTENUATION_PERCENT]),
        "yeast_strain": _commonest(one.yeast_strain for one in summaries),
    }
    source = f"This draft follows the batches {', '.join(one.batch_id for one in summaries)}."
    tasks.sort(key=lambda task: task["day"])
    usual_range_c = [median(ends) for ends in zip(*(one.range_c for one in schedules), strict=True)]
    return drafted(summaries[0].brand or "", steps, tasks, expected, [source], units, usual_range_c)


def _temperatures(record: BatchRecord) -> _Temperatures | None:
    series = with_whole_curves(record).series()
    hours = series.slot_hours()
    temps_c, crash_h = series.grid[:, TEMP], crashed_h(series)
    is_warm = np.isfinite(temps_c) & (hours < (crash_h or np.inf))
    is_primary = is_warm & (hours <= PRIMARY_UNTIL_H)
    if (is_primary & (hours > KNOCKOUT_H)).any():
        is_primary &= hours > KNOCKOUT_H
    if not is_primary.any():
        return None
    primary_c = float(np.median(temps_c[is_primary]))
    is_resting = is_warm & (hours > PRIMARY_UNTIL_H) & (temps_c >= primary_c + REST_ABOVE_C)
    rest_c = rest_h = crash_c = None
    if is_resting.any():
        rest_c, rest_h = float(np.median(temps_c[is_resting])), float(hours[is_resting][0])
    if crash_h is not None:
        crash_c = float(np.nanmedian(temps_c[hours >= crash_h]))
        # It began when the tank was last warm, which may be days before it was cold.
        crash_h = float(hours[is_warm & (temps_c > (rest_c or primary_c) - REST_ABOVE_C)][-1])
    ran_at_c = temps_c[is_primary | (is_warm & (hours > KNOCKOUT_H) & (hours <= (crash_h or np.inf)))]
    low_c, high_c = np.percentile(ran_at_c, [5, 95]).tolist()
    return _Temperatures(primary_c, rest_c, rest_h, crash_c, crash_h, (low_c, high_c))


def _steps(schedules: Sequence[_Temperatures]) -> list[dict[str, Any]]:
    """Return the steps that most of the batches had. Each lasts until the next usually began."""
    if not schedules:
        return []
    steps: list[dict[str, Any]] = [{"kind": "hold", "temp_c": _median([one.primary_c for one in schedules])}]
    rest = _usual(one.rest_c for one in schedules), _usual(one.rest_h for one in schedules)
    crash = _usual(one.crash_c for one in schedules), _usual(one.crash_h for one in schedules)
    began_h = 0.0
    for kind, (temp_c, from_h) in {"rest": rest, "crash": crash}.items():
        if temp_c is None or from_h is None:
            continue
        steps[-1]["hours"] = max(24 * _to_half_a_day(from_h) - began_h, 12)
        began_h += steps[-1]["hours"]
        steps.append({"kind": kind, "temp_c": temp_c})
    return steps


def _tasks(records: Sequence[BatchRecord], action: TaskAction) -> list[dict[str, Any]]:
    """Return a task for the first time that most batches had an action, another for the second time, and so on."""
    occasions = [_occasions(record, action) for record in records]
    tasks = []
    for turn in range(max(map(len, occasions))):
        had_it = [(record, own[turn]) for record, own in zip(records, occasions, strict=True) if turn < len(own)]
        if 2 * len(had_it) <= len(records):
            break
        day = _to_half_a_day(median(record.hours_at(entries[0].time) for record, entries in had_it))
        _, latest = had_it[0]
        ingredients = [
            entry.model_dump(include={"name", "amount", "amount_unit"})
            for entry in latest
            if isinstance(entry, Addition)
        ]
        tasks += [{"action": action, "day": day, **ingredient} for ingredient in ingredients or [{}]]
    return tasks


def _occasions(record: BatchRecord, action: TaskAction) -> list[list[EntryInput]]:
    """Return a batch's entries of one action, with those that were made together in one list."""
    occasions: list[list[EntryInput]] = []
    for event in record.events():
        if action_of(event) != action or event.time < record.started.time:
            continue
        if occasions and event.time - occasions[-1][0].time <= SAME_OCCASION:
            occasions[-1].append(event)
        else:
            occasions.append([event])
    return occasions


def _usual(values: Iterable[float | None]) -> float | None:
    """Return the median of one value from each batch, if most batches have one."""
    each = list(values)
    known = [value for value in each if value is not None]
    return _median(known) if 2 * len(known) > len(each) else None


def _median(values: Sequence[float]) -> float | None:
    return round(median(values), 1) if values else None


def _commonest(names: Iterable[str | None]) -> str | None:
    return next((name for name, _ in Counter(filter(None, names)).most_common(1)), None)


def _to_half_a_day(hours: float) -> float:
    return round(hours / 12) / 2
