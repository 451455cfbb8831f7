"""The rule for `task_due`, one alert that lists a batch's due tasks, and is raised again when another joins them."""

from fermtwin.twin.alerts.states import AlertStates
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.outputs import Forecast, TaskForecast
from fermtwin.twin.tasks.completion import tasks_of
from fermtwin.twin.tasks.schedule import tasks_at
from fermtwin.twin.wording.phrase import phrase


def tasks_basis(record: BatchRecord, now_h: float) -> tuple[int, int]:
    """Return all that can change the verdict between two passes of the rules: an entry, or a task's day coming."""
    days_reached = 0
    for task in tasks_of(record):
        if task.day is not None and 24 * task.day <= now_h:
            days_reached += 1
    return record.revision, days_reached


def judge_tasks(record: BatchRecord, forecast: Forecast | None, now_h: float, alerts: AlertStates) -> list[Verdict]:
    """Return the verdict on `task_due`. A day's task is dated when it fell due, and not when the clock next ticked."""
    due = [task for task in tasks_at(record, forecast, now_h, alerts) if task.state == "due"]
    if not due:
        return [Clear("task_due", phrase("no_task_due"))] if "task_due" in alerts.active else []
    subjects = tuple(f"{task.number} {task.action}" for task in due)
    finding = Finding("info", phrase("task_due", tasks=_listed(due)), quantities=subjects)
    days = [tasks_of(record)[task.number - 1].day for task in due]
    latest_h = max((24 * day for day in days if day is not None), default=None)
    changes = alerts.changes.get("task_due")
    if latest_h is not None and changes and latest_h <= changes[-1].hours:
        latest_h = None  # It has been opened again.
    return [Raise("task_due", finding, latest_h)]


def _listed(tasks: list[TaskForecast]) -> str:
    """Word tasks as "dry hop (Citra, Mosaic) and spund"."""
    parts = []
    for action in dict.fromkeys(task.action for task in tasks):
        names = ", ".join(dict.fromkeys(task.name for task in tasks if task.action == action and task.name))
        parts.append(action.replace("_", " ") + (f" ({names})" if names else ""))
    return " and ".join(parts)
