"""Handles the button by which an operator logs a task of a batch's recipe."""

from typing import cast, get_args

from fermtwin.services.commands.tasks import do_tasks
from fermtwin.services.web.forms import Form, Reply
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.outputs import TaskAction


def do_task(form: Form) -> Reply:
    """Log the very task that was tapped, so that a second tap does not do the next one like it."""
    if form["task_action"] not in get_args(TaskAction) or not (form["number"].isdecimal() and len(form["number"]) < 4):
        raise InputError("There is no such task")
    action, number = cast(TaskAction, form["task_action"]), int(form["number"])
    has_passed = {"passed": True, "failed": False}.get(form["result"])
    with form.commands() as commands:
        logged = do_tasks(
            commands, form["tank"], form.make, action, number=number, batch_id=form["batch"], has_passed=has_passed
        )
    return Reply("Logged." if logged else "That has been logged already.")
