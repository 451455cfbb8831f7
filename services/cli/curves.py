"""The `fit` command, which fits logistic curves to each batch and reference bands to each brand."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fermtwin.services.cli import console
from fermtwin.services.cli.options import Files, given_display_units, read_logs, with_log_options

if TYPE_CHECKING:
    from fermtwin.services.report.fit.results import FitResult
    from fermtwin.twin.logs import LogOptions


@with_log_options
def fit(
    options: "LogOptions",
    files: Files,
    brands: Annotated[bool, typer.Option("--brands", help="Pool each brand's batches, for reference bands.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write plots here, and the brands' bands.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each batch or brand.")] = False,
) -> None:
    """Fit the three-, four- and five-parameter logistic curves, and choose between them."""
    logs = read_logs(files, options)
    from fermtwin.services.report.fit.page import fit_page
    from fermtwin.services.report.fit.results import batch_result, brand_results
    from fermtwin.services.report.fit.table import fit_table
    from fermtwin.twin.schema.references import References

    display = given_display_units()
    if brands:
        with console.progress_bar("Fitting", 1) as advance:
            results = brand_results(logs.batches, advance)
    else:
        results = [batch_result(log) for log in console.tracked("Fitting", logs.batches)]
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / "fits.html").write_text(fit_page(results, display), encoding="utf-8")
        if brands:
            bands = References(
                brands={result.name: result.band for result in results if result.band},
                fitted_on={result.name: result.fitted_on for result in results if result.band},
            )
            (out / "references.json").write_text(bands.model_dump_json(), encoding="utf-8")
    if as_json:
        print("\n".join(json.dumps(result.record(), allow_nan=False) for result in results))
    else:
        console.out.print(fit_table(results, display.units))
        _print_notes(results)
        if out:
            use = f", and give {out / 'references.json'} as --references" if brands else ""
            console.out.print(f"Open {out / 'fits.html'}{use}", soft_wrap=True)
    raise typer.Exit(1 if logs.unreadable else 0)


def _print_notes(results: "list[FitResult]") -> None:
    """Print each result's notes. The brands that have no band share one line, since there may be hundreds."""
    without_band = []
    for result in results:
        if result.kind == "brand" and result.band is None:
            without_band.append(result.name)
            continue
        for note in result.notes():
            console.out.print(f"{result.name}: {note}", soft_wrap=True)
    if without_band:
        console.out.print(f"Too few usable batches for a band: {', '.join(without_band)}.", soft_wrap=True)
