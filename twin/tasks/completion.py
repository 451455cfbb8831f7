"""Works out from a batch's record alone which of its recipe's tasks are done, and which entry does a task."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import Addition, AdditionKind, EntryInput, Note, Sample
from fermtwin.twin.schema.outputs import TaskAction
from fermtwin.twin.schema.recipe import CRASH_BELOW_C, Task
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import TEMP

SAME_OCCASION = timedelta(hours=6)  # Different ingredients that go in this close together are one addition.
CRASHED_C = 8.0  # A batch that has been cooled to this has been crashed.
KNOCKOUT_H = 24.0  # Cooling in this first time is that of warm wort or must, and is no crash.

_ADDED: dict[TaskAction, AdditionKind] = {"dry_hop": "dry_hop", "add_nutrient": "nutrient"}
_ADDING = {kind: action for action, kind in _ADDED.items()}
_NOTED: dict[TaskAction, str] = {
    "spund": "Spunded",
    "harvest_yeast": "Harvested the yeast",
    "crash": "Began the cold crash",
    "press": "Pressed",
}


def tasks_of(record: BatchRecord) -> list[Task]:
    recipe = record.started.recipe
    return recipe.tasks if recipe else []


def action_of(event: EntryInput) -> TaskAction | None:
    """Return the action that an entry records. A diacetyl test counts only if it was passed."""
    if isinstance(event, Addition):
        return _ADDING.get(event.kind)
    if isinstance(event, Note):
        return event.operation
    if isinstance(event, Sample) and (event.diacetyl_passed is not None or event.diacetyl_mg_l is not None):
        return None if event.failed_diacetyl else "test_diacetyl"
    return None


def entry_doing(task: Task, has_passed: bool | None = None) -> tuple[type[Addition | Sample | Note], dict[str, Any]]:
    """Return the type and the fields of the entry that logs a task. `has_passed` is a diacetyl test's result."""
    if task.action in _ADDED:
        return Addition, {"kind": _ADDED[task.action], **task.model_dump(include={"name", "amount", "amount_unit"})}
    if task.action == "test_diacetyl":
        return Sample, {"diacetyl_passed": has_passed}
    detail = f" ({task.name})" if task.name else ""
    return Note, {"operation": task.action, "note": f"{_NOTED[task.action]}{detail}."}


def completing_entries(record: BatchRecord) -> dict[int, str]:
    """Return, by each done task's index in the recipe, the id of the entry that did it."""
    tasks = tasks_of(record)
    entries = [(key, one.event) for key, one in record.entries.items() if action_of(one.event) and record.counts(one)]
    done: dict[int, str] = {}
    earlier: list[EntryInput] = []
    for entry_id, event in sorted(entries, key=lambda pair: (pair[1].time, pair[0])):
        action = action_of(event)
        open_indexes = [index for index, task in enumerate(tasks) if task.action == action and index not in done]
        done |= dict.fromkeys(_done_by(event, earlier, tasks, open_indexes), entry_id)
        earlier.append(event)
    return done


def due_together(tasks: Sequence[Task], indexes: Sequence[int]) -> list[int]:
    """Return the first of some tasks and those that have the same trigger, such as the hops of one dry hop."""
    return [index for index in indexes if tasks[index].trigger == tasks[indexes[0]].trigger]


def crashed_h(series: CleanedSeries) -> float | None:
    """Return the hour at which the temperature first showed a cold crash, if it has."""
    hours = series.slot_hours()
    temps_c = np.where(hours > KNOCKOUT_H, series.grid[:, TEMP], np.nan)
    is_crashed = (temps_c <= CRASHED_C) & (temps_c <= np.fmax.accumulate(temps_c) - CRASH_BELOW_C)
    return float(hours[is_crashed.argmax()]) if is_crashed.any() else None


def _done_by(
    event: EntryInput, earlier: Sequence[EntryInput], tasks: Sequence[Task], open_indexes: Sequence[int]
) -> Sequence[int]:
    """Return which of its action's open tasks an entry does: the first that names its ingredient, or else the next."""
    if not isinstance(event, Addition):
        return open_indexes[:1]
    name = _folded(event.name)
    if named := [index for index in open_indexes if _folded(tasks[index].name) == name]:
        return named[:1]
    is_part_of_the_last = any(
        isinstance(other, Addition) and other.kind == event.kind and _folded(other.name) != name
        for other in earlier
        if event.time - other.time <= SAME_OCCASION
    )
    if is_part_of_the_last:  # It may stand in for one of that addition's ingredients, but is not the next addition.
        taken = [task for index, task in enumerate(tasks) if index not in open_indexes]
        begun = [task.trigger for task in taken if task.action == action_of(event)]
        open_indexes = [index for index in open_indexes if tasks[index].trigger in begun]
    return due_together(tasks, open_indexes)


def _folded(name: str | None) -> str:
    return (name or "").strip().casefold()
