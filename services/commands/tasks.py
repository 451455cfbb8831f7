"""The command that does tasks of a batch's recipe, by logging the ordinary entries that record them."""

from collections.abc import Callable, Sequence
from typing import Any

from fermtwin.control.cellar.task_status import TaskStatus
from fermtwin.services.commands.sender import Commands, raise_refusal
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import TankInput
from fermtwin.twin.schema.outputs import TaskAction
from fermtwin.twin.tasks.completion import due_together, entry_doing

MakeEvent = Callable[..., Any]  # It takes an event's type and fields, and adds the tank, the time, the id and who.


def do_tasks(
    commands: Commands,
    tank_id: str,
    make: MakeEvent,
    action: TaskAction,
    *,
    number: int | None = None,
    batch_id: str | None = None,
    has_passed: bool | None = None,
) -> Sequence[TankInput]:
    """Log the task with a `number`, or else an action's next tasks. Return the entries, or none if it was done."""
    if action == "test_diacetyl" and has_passed is None:
        raise InputError("say whether the diacetyl test was passed or failed")
    events: list[TankInput] = []

    def decide() -> list[TankInput]:
        running_id = commands.queries.running_batch(tank_id).batch_id
        if batch_id not in (None, running_id):
            raise InputError(f"batch {batch_id} is no longer in this tank")
        batch = commands.queries.load_tank(tank_id).status(tank_id).batch
        tasks = [one for one in batch.tasks if one.task.action == action] if batch else []
        if not any(number in (None, one.number) for one in tasks):
            raise InputError(f"the recipe of batch {running_id} has no such task: {action.replace('_', ' ')}")
        for one in _chosen([one for one in tasks if one.state != "done"], number):
            event_type, fields = entry_doing(one.task, has_passed)
            events.append(make(event_type, batch_id=running_id, **fields))
        return events

    raise_refusal(commands.run([tank_id], decide))
    return events


def _chosen(open_tasks: Sequence[TaskStatus], number: int | None) -> list[TaskStatus]:
    if number is not None:
        return [one for one in open_tasks if one.number == number]
    indexes = due_together([one.task for one in open_tasks], range(len(open_tasks)))
    return [open_tasks[index] for index in indexes]
