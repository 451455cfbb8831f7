"""`TaskStatus`, one task of a running batch at a glance, with times in place of batch hours."""

from dataclasses import dataclass
from datetime import datetime

from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.schema.outputs import TaskState
from fermtwin.twin.schema.recipe import Task
from fermtwin.twin.tasks.completion import tasks_of
from fermtwin.twin.tasks.schedule import tasks_at


@dataclass(frozen=True)
class DueTimes:
    """The 5th, 50th and 95th percentiles of when a task falls due. One that is not within six weeks is null."""

    low: datetime | None
    median: datetime | None
    high: datetime | None


@dataclass(frozen=True)
class TaskStatus:
    """A task of a batch's recipe, with when it falls due or was done. `number` counts the recipe's tasks from 1."""

    number: int
    task: Task
    state: TaskState
    due: DueTimes | None  # None if it cannot be foretold, or is done
    done: datetime | None
    entry_id: str | None  # of the entry that did it


def task_statuses(batch: BatchTwin) -> list[TaskStatus]:
    """Return a batch's tasks, in its recipe's order."""

    def time_at(hours: float | None) -> datetime | None:
        return None if hours is None else batch.time_at(hours)

    statuses = []
    for task, one in zip(
        tasks_of(batch.record), tasks_at(batch.record, batch.forecast, batch.now_h, batch.alerts), strict=True
    ):
        due = DueTimes(**{name: time_at(hours) for name, hours in one.due_hours}) if one.due_hours else None
        statuses.append(TaskStatus(one.number, task, one.state, due, time_at(one.done_hours), one.entry_id))
    return statuses
