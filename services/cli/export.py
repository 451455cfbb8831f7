"""The command `export`."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from fermtwin.services.cli import console
from fermtwin.services.cli.backups import DataFolder
from fermtwin.twin.errors import InputError


def export(
    batch: Annotated[str | None, typer.Argument(help="A batch's name, or its record's id. By default, all.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, standard output.")] = None,
    data: DataFolder = None,
) -> None:
    """Write one batch, or every batch that the cellar has had, as CSV. The service may be running."""
    from fermtwin.services.archive.export import exported_lines
    from fermtwin.services.queries import CellarQueries
    from fermtwin.services.settings import load_settings
    from fermtwin.services.storage.backends import storage_of

    settings = load_settings(data)
    queries = CellarQueries(storage_of(settings), settings)
    with closing(queries.archive) as archive:
        if batch is None:
            record_ids = [one.record_id for one in archive.find_all()]
        else:
            record_ids = [one.record_id for one in archive.named(batch) or filter(None, [archive.summary(batch)])]
            if not record_ids:
                raise InputError(f"no batch has the name or the id {batch}")
        lines = exported_lines(
            archive, queries.storage, console.tracked("Exporting", record_ids), queries.display_units
        )
        with out.open("wb") if out else nullcontext(sys.stdout.buffer) as file:
            file.writelines(line.encode() for line in lines)
