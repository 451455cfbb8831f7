"""Handles the form that imports a sheet: it answers with a preview, and applies that once a person confirms it."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from aiohttp.web import FileField

from fermtwin.services.imports.apply import apply_plan, one_import_at_a_time
from fermtwin.services.imports.column_chooser import chooser_for, chosen_columns
from fermtwin.services.imports.plan import Plan, plan_import
from fermtwin.services.imports.sameness import Calendar
from fermtwin.services.imports.sheet import Sheet
from fermtwin.services.presentation.refusals import reworded
from fermtwin.services.storage.registry import ColumnChoice
from fermtwin.services.web.forms import Form, Reply
from fermtwin.twin.errors import InputError
from fermtwin.twin.logs import LogOptions
from fermtwin.twin.logs.layout import UnreadableTable
from fermtwin.twin.logs.options import LogGravityUnit

PREVIEW_HOLDS_FOR = timedelta(hours=1)
CHOICE_PREFIX = "running_"
# The C library keeps each thread's freed memory apart, so imports on the page's many threads would add up.
_THREAD = ThreadPoolExecutor(1, thread_name_prefix="import")


@dataclass(frozen=True)
class PreviewReply(Reply):
    """A preview, which import.js shows. Posting the same form again with `confirm` applies it."""

    sections: list[dict[str, Any]] = field(default_factory=list)
    choices: list[dict[str, Any]] = field(default_factory=list)
    confirm: str | None = None  # None if there is nothing to apply
    chooser: dict[str, Any] | None = None
    is_read: bool = True  # If not, the message says why, and other columns may help.


def import_log(form: Form) -> Reply:
    """Preview an import, or apply the one that was previewed.

    The page always asks for a `preview` first. A program need not, as long as its sheet only adds.
    """
    with one_import_at_a_time(form.queries):
        return _THREAD.submit(_import, form).result()


def _import(form: Form) -> Reply:
    shown_at, shown_digest = _confirmation(form)
    # A plan's ids and times follow from when it was made, so the same moment gives the same plan.
    calendar = Calendar(shown_at or form.now, form.display.zone)
    answers = {
        name.removeprefix(CHOICE_PREFIX): form[name] == "yes" for name in form.fields if name.startswith(CHOICE_PREFIX)
    }
    try:
        sheet = _read(form, calendar)
    except UnreadableTable as error:
        if not (form["preview"] and error.layout and error.layout.examples):
            raise
        chooser = chooser_for(error.layout, is_open="--column" in str(error) or bool(error.layout.chosen))
        return PreviewReply(str(error), complete=False, chooser=chooser, is_read=False)
    plan = plan_import(form.queries, sheet, calendar, form.by or None, form["tank"] or None, answers)
    if form["preview"]:
        message = "Nothing is saved yet." if plan.steps else "There is nothing to change."
        return _preview(plan, sheet, calendar, message)
    if form["confirm"] and plan.steps and plan.digest != shown_digest:
        message = "Nothing was saved, since that preview is out of date. Here is a new one."
        return _preview(plan, sheet, calendar, message)
    if not form["confirm"] and not plan.preview.only_adds:
        return _preview(plan, sheet, calendar, "Nothing is saved yet, since this does more than add. Confirm it.")
    _remember_columns(form, sheet)
    with form.queries.shared_writer.borrow() as writer:
        refusals = apply_plan(plan, form.queries, writer)
    lines = [
        line for section in plan.preview.sections(("kept", "left out")) for line in (section.title, *section.lines)
    ]
    return Reply(plan.preview.summary(), [f"Refused: {reason}" for reason in refusals] + lines)


def _remember_columns(form: Form, sheet: Sheet) -> None:
    """Store the columns with which a sheet is imported, for the next file that has the same headers."""
    layout = sheet.layout
    if layout and layout.chosen != form.queries.read_registry().column_choices.get(layout.header_id, {}):
        choice = ColumnChoice(name=layout.header_id, columns=layout.chosen, by=form.by, time=form.now)
        form.queries.registry.register(choice)


def _confirmation(form: Form) -> tuple[datetime | None, str | None]:
    """Return when the confirmed preview was made, and its digest, or neither if there is none that still holds."""
    if found := re.fullmatch(r"(\d{1,10})\.(\d{6})-(\w+)", form["confirm"], re.ASCII):
        shown_at = datetime.fromtimestamp(int(found[1]), UTC).replace(microsecond=int(found[2]))
        if not form["preview"] and timedelta(0) <= form.now - shown_at <= PREVIEW_HOLDS_FOR:
            return shown_at, found[3]
    return None, None


def _preview(plan: Plan, sheet: Sheet, calendar: Calendar, message: str) -> PreviewReply:
    preview, now = plan.preview, calendar.now
    return PreviewReply(
        f"{message} {preview.summary()}",
        complete=False,
        sections=[
            section._asdict() | {"lines": [reworded(line, preview.display) for line in section.lines]}
            for section in preview.sections()
        ],
        choices=[choice._asdict() | {"name": CHOICE_PREFIX + choice.key} for choice in preview.choices],
        confirm=f"{int(now.timestamp())}.{now.microsecond:06}-{plan.digest}" if plan.steps else None,
        chooser=chooser_for(sheet.layout, is_open=sheet.layout.has_doubts) if sheet.layout else None,
    )


def _read(form: Form, calendar: Calendar) -> Sheet:
    if not isinstance(upload := form.fields.get("file"), FileField):
        raise InputError("Choose a file")
    stated: dict[str, Any] = {
        "gravity_unit": form["gravity_unit"] if form["gravity_unit"] in get_args(LogGravityUnit) else None,
        "temp_unit": form["temp_unit"] if form["temp_unit"] in ("c", "f") else None,
        "day_first": {"day": True, "month": False}.get(form["order"]),
        "remembered_columns": form.queries.read_registry().column_choices | chosen_columns(form.fields),
    }
    with TemporaryDirectory() as folder:
        printable = "".join(filter(str.isprintable, Path(upload.filename).name))
        name = re.sub(r'[<>:"\\|?*]', "-", printable).strip(". ")[-60:] or "log"  # Windows allows none of these.
        path = Path(folder, name)
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        return Sheet.read(path, LogOptions(time_zone=calendar.zone.key, **stated), form.queries.tank_ids(), calendar)
