"""`fermtwin batch import`, which makes the cellar's records match a sheet, as the page's form does."""

from dataclasses import replace
from getpass import getuser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from fermtwin.services.cli import console
from fermtwin.services.cli.entries import entry_for
from fermtwin.services.cli.options import given_display_units, with_log_options
from fermtwin.twin.errors import InputError

if TYPE_CHECKING:
    from fermtwin.services.imports.preview import Preview
    from fermtwin.twin.logs import LogOptions

BatchIds = list[str] | None


@with_log_options
def import_sheet(
    options: "LogOptions",
    file: Annotated[Path, typer.Argument(help="A log, as CSV, .xlsx or JSON.", show_default=False)],
    tank: Annotated[str, typer.Option(help="Import only this tank's batches, or a log that names no tank.")] = "",
    running: Annotated[BatchIds, typer.Option(metavar="BATCH", help="It is still in its tank.")] = None,
    ended: Annotated[BatchIds, typer.Option(metavar="BATCH", help="It has left its tank.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Make the records match a sheet, after showing what would be added, changed and removed."""
    from fermtwin.services.imports.apply import apply_plan, one_import_at_a_time, work_in
    from fermtwin.services.imports.plan import Plan, plan_import
    from fermtwin.services.imports.sameness import Calendar
    from fermtwin.services.imports.sheet import Sheet

    with entry_for(tank) as entry, entry.queries.storage.open_writer() as writer:
        queries = entry.queries
        if options.time_zone == given_display_units().zone.key:  # The page may have stored another.
            options = replace(options, time_zone=queries.display_units.zone.key)
        options = replace(options, remembered_columns=queries.read_registry().column_choices)
        calendar = Calendar(entry.time, ZoneInfo(options.time_zone))
        sheet = Sheet.read(file, options, queries.tank_ids(), calendar)
        named = dict.fromkeys(running or (), True) | dict.fromkeys(ended or (), False)
        answers: dict[str, bool] = {}

        def plan() -> Plan:
            with console.progress_bar("Comparing with the records", 1) as advance:
                return plan_import(queries, sheet, calendar, getuser(), entry.tank_id or None, answers, advance)

        shown = plan()
        if named:
            if unknown := named.keys() - {choice.batch_id for choice in shown.preview.choices}:
                raise InputError(f"there is no choice to make about batch {min(unknown)}")
            answers |= {one.key: named[one.batch_id] for one in shown.preview.choices if one.batch_id in named}
            shown = plan()
        _show(shown.preview)
        if not shown.steps:
            console.out.print("There is nothing to change.")
            return
        if not yes and not typer.confirm("Import this?"):
            raise InputError("nothing was saved")
        with one_import_at_a_time(queries):
            if plan().digest != shown.digest:
                raise InputError("the cellar has changed since that preview. Nothing was saved: try again")
            with console.progress_bar("Importing", work_in(shown)) as advance:
                refusals = apply_plan(shown, queries, writer, advance)
    for reason in refusals:
        console.print_error(reason)
    if refusals:
        raise typer.Exit(1)
    console.out.print("Imported.")


def _show(preview: "Preview") -> None:
    lines = [preview.summary()]
    for section in preview.sections():
        lines += [section.title, *(f"  {line}" for line in section.lines)]
    if preview.choices:
        lines.append("Still in their tanks? Say otherwise with --running or --ended")
        lines += [f"  {choice.label}: {'running' if choice.is_running else 'ended'}" for choice in preview.choices]
    console.out.print("\n".join(lines), soft_wrap=True)
