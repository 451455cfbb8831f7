"""The `fermtwin nir` commands, which calibrate near-infrared spectra and predict from them.

They import the `nir` extra only when they run, so that the other commands work without it.
"""

import csv
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table
from rich.text import Text

from fermtwin.services.cli import console
from fermtwin.services.cli.entries import At, TankId, entry_for
from fermtwin.services.cli.options import ModelOut
from fermtwin.services.presentation.spreadsheets import as_text
from fermtwin.twin.chemistry.lab_calculations import Quantity
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import Sample

if TYPE_CHECKING:
    from fermtwin.twin.nir import Spectra

app = typer.Typer(help="Calibrate near-infrared spectra, predict from them, and log the result for a tank.")

File = Annotated[Path, typer.Argument(metavar="FILE", show_default=False)]
Files = Annotated[list[Path], typer.Argument(metavar="FILE…", help="CSV, Excel, JCAMP-DX, SPC or OPUS.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="From `nir calibrate`.")]


@app.command()
def calibrate(
    file: File,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The references. Text means classes.")],
    out: ModelOut,
    measures: Annotated[Quantity | None, typer.Option(help="What it is, if it is to correct a tank.")] = None,
    thorough: Annotated[bool, typer.Option("--thorough", help="Also the networks, and both papers' tables.")] = False,
) -> None:
    """Find the best method for a table of spectra, and write the calibration with a report beside it."""
    from threadpoolctl import threadpool_limits

    from fermtwin.services.report.nir import tables
    from fermtwin.services.report.nir.page import calibration_page
    from fermtwin.twin import nir

    page = out.with_name(f"{out.name}.html")
    if out.resolve() == file.resolve():
        raise InputError("--out would overwrite the spectra")
    spectra = nir.read_spectra(file)
    out.parent.mkdir(parents=True, exist_ok=True)
    # The matrices are too small to gain from more threads.
    with console.progress_bar("Searching", 1) as advance, threadpool_limits(1, "blas"):
        try:
            study = nir.calibrate(spectra, target, measures, thorough, advance)
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from None
        nir.save_calibration(study.calibration, out)
        page.write_text(calibration_page(study, thorough), encoding="utf-8")
    for title, headers, rows in tables.summary(study):
        table = Table(*(Column(Text(header), overflow="fold") for header in headers), title=Text(title))
        for row in rows:
            table.add_row(*map(Text, row))
        console.out.print(table)
    console.out.print("\n".join([*tables.notes(study), f"Wrote {out}. Open {page}"]), soft_wrap=True)


@app.command()
def predict(model: Model, files: Files) -> None:
    """Print CSV: each sample's value, its 90 % interval, and a flag if it is not to be trusted."""
    from fermtwin.twin.nir import load_calibration

    calibration = load_calibration(model)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["sample", as_text(calibration.target), "low", "high", "t2", "q", "flag"])
    for predictions in _for_each_file(files, calibration.predict):
        writer.writerows([_cell(value) for value in prediction] for prediction in predictions)


@app.command()
def table(files: Files) -> None:
    """Print instrument files as one wide CSV, to which you add a column of references."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    first_axis = None

    def rows_of(spectra: "Spectra") -> list[list[Any]]:
        nonlocal first_axis
        rows: list[list[Any]] = []
        if first_axis is None:
            first_axis = spectra.axis
            rows.append(["sample", *(f"{point:.10g}" for point in first_axis)])
        values = spectra.on(first_axis, "the first file").tolist()
        return rows + [[as_text(name), *row] for name, row in zip(spectra.samples, values, strict=True)]

    for rows in _for_each_file(files, rows_of):
        writer.writerows(rows)


@app.command()
def transfer(
    model: Model,
    first: Annotated[Path, typer.Argument(metavar="FIRST", help="Some samples, on the calibration's instrument.")],
    second: Annotated[Path, typer.Argument(metavar="SECOND", help="The same, under the same names, on the other.")],
    out: ModelOut,
) -> None:
    """Carry a calibration to a second instrument, by the mean offset between their spectra."""
    from fermtwin.twin.nir import load_calibration, read_spectra, save_calibration

    before = load_calibration(model)
    after = before.carried(read_spectra(first), read_spectra(second))
    save_calibration(after, out)
    message = f"Wrote {out}."
    if after.fitted.classes is None:
        message += f" Its 90 % interval is ±{after.half_width:.3g}, from ±{before.half_width:.3g}."
    console.out.print(message, soft_wrap=True)


@app.command()
def log(
    tank: TankId,
    file: File,
    model: Annotated[list[Path] | None, typer.Option(help="Repeat it. By default, FERMTWIN_CALIBRATIONS.")] = None,
    at: At = None,
) -> None:
    """Predict from one sample's spectrum, and enter the result for a tank. A flagged spectrum changes nothing."""
    from fermtwin.services.gateway.soft_sensors import SoftSensors
    from fermtwin.services.settings import load_settings

    sensors = SoftSensors(model) if model else SoftSensors.of(load_settings())
    fields = sensors.read(file)
    with entry_for(tank, at) as entry:
        entry.require_batch()
        entry.send(entry.make(Sample, **fields))


def _for_each_file(files: list[Path], work: Any) -> Iterator[Any]:
    """Yield what `work` makes of each file's spectra. A file that cannot be used is reported, and stops no other."""
    from fermtwin.twin.nir import read_spectra

    failed = False
    for path in console.tracked("Reading spectra", files):
        try:
            yield work(read_spectra(path))
        except InputError as error:
            console.print_error(str(error) if str(error).startswith(path.name) else f"{path.name}: {error}")
            failed = True
    if failed:
        raise typer.Exit(1)


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return as_text(value)
    return "" if value is None or math.isnan(value) else f"{value:.6g}"
