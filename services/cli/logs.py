"""The commands that take fermentation logs: `replay`, `backtest` and `convert`."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from fermtwin.services.cli import console
from fermtwin.services.cli.options import (
    Files,
    Logs,
    ModelFile,
    RecipeName,
    ReferencesFile,
    WineModelFile,
    bands_from,
    given_display_units,
    load_models,
    read_logs,
    recipe_from,
    with_log_options,
)
from fermtwin.services.garbage import collect_seldom
from fermtwin.services.playback import events_of, fair_bands, separated, tank_events, with_lessons
from fermtwin.twin.schema.events import SettingsChanged, to_json
from fermtwin.twin.schema.outputs import Output

if TYPE_CHECKING:
    from fermtwin.services.report import Scores
    from fermtwin.twin.logs import LogOptions

Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")]
OUTPUT_FILES = {"forecast": "forecasts", "alert": "alerts", "proposal": "proposals", "rejected": "rejected"}
SHOWN_REJECTIONS = 10


@with_log_options
def replay(
    options: "LogOptions",
    files: Files,
    out: Out,
    model: ModelFile = None,
    wine_model: WineModelFile = None,
    recipe: RecipeName = None,
    references: ReferencesFile = None,
) -> None:
    """Run logs through Kafka and the Faust agent, both embedded, and write a report."""
    logs = _prepare(files, options, out, recipe, references)
    models, events = load_models(model, wine_model), events_of(logs.batches)
    settings = SettingsChanged(time=events[0].time, units=given_display_units().units)
    with console.progress_bar("Learning from the batches", None):
        events = with_lessons([settings, *events], models)
    from fermtwin.services.worker.embedded import drive, embedded_kafka, embedded_worker

    with embedded_kafka() as kafka, console.progress_bar("Replaying", len(events)) as advance:
        worker = embedded_worker(kafka, models)
        outputs = asyncio.run(drive(worker, lambda session: session.process(events, advance)))
    _write_results(out, logs, outputs, None, options)


@with_log_options
def backtest(
    options: "LogOptions",
    files: Files,
    out: Out,
    model: ModelFile = None,
    wine_model: WineModelFile = None,
    recipe: RecipeName = None,
    references: ReferencesFile = None,
) -> None:
    """Run logs through the twin directly, and score its forecasts against simple baselines."""
    collect_seldom()
    logs = _prepare(files, options, out, recipe, references)
    from fermtwin.services.backtest.workers import run_backtest
    from fermtwin.services.presentation.outlook import score_lines
    from fermtwin.services.report import score, score_tables

    models, display = load_models(model, wine_model), given_display_units()
    with console.progress_bar("Forecasting", 1) as advance:
        outputs, cellar_score = run_backtest(logs.batches, models, display.units, advance)
    with console.progress_bar("Scoring", None):
        scores = score(logs.batches, outputs)
    (out / "scores.json").write_text(scores.model_dump_json(indent=1), encoding="utf-8")
    for table in score_tables(scores, display):
        console.out.print(table)
    console.out.print("\n".join(score_lines(cellar_score, display)), soft_wrap=True)
    _write_results(out, logs, outputs, scores, options)


@with_log_options
def convert(
    options: "LogOptions", file: Annotated[Path, typer.Argument(metavar="FILE", help="A log: CSV, .xlsx or JSON.")]
) -> None:
    """Print a log as input events, one JSON object a line. Rejected cells go to standard error."""
    logs = read_logs([file], options)
    # A lone batch may still be running, unless the log says that it has ended.
    have_ended = len(logs.batches) > 1 or any(entry.type == "batch_ended" for entry in logs.batches[0].entries)
    for event in tank_events(separated(logs.batches)):
        if event.type != "batch_ended" or have_ended:
            print(to_json(event))
    for rejected in logs.rejected[:SHOWN_REJECTIONS]:
        console.print_error(f"{rejected.source}: {rejected.reason}")
    if (unshown := len(logs.rejected) - SHOWN_REJECTIONS) > 0:
        console.print_error(f"{unshown:,} more were rejected: `fermtwin backtest` lists them all")


def _prepare(
    files: list[Path], options: "LogOptions", out: Path, recipe_name: str | None, references: Path | None
) -> Logs:
    """Read the logs, and give each batch its recipe, its band, and a tank that is free."""
    recipe, bands = recipe_from(recipe_name), bands_from(references)
    logs = read_logs(files, options)
    planned = [
        replace(log, started=log.started.model_copy(update={"recipe": recipe, "reference": band}))
        for log, band in zip(logs.batches, fair_bands(logs.batches, bands), strict=True)
    ]
    if withheld := sum(log.started.reference is None and bands.of(log.started.brand) is not None for log in planned):
        console.out.print(
            f"Bands are withheld from {withheld:,} of {len(planned):,} batches, since they may have been fitted on "
            "those very batches or on later ones. The cellar learns its own bands as batches end.",
            soft_wrap=True,
        )
    logs.batches = separated(planned)
    out.mkdir(parents=True, exist_ok=True)
    return logs


def _write_results(
    out: Path, logs: Logs, outputs: Sequence[Output], scores: "Scores | None", options: "LogOptions"
) -> None:
    """Write the outputs as JSON Lines, write the report, and end the command."""
    from fermtwin.services.report import report_data, report_page

    # Kafka keeps order only within a tank, and the sort is stable.
    never = datetime.max.replace(tzinfo=UTC)
    ordered = [*logs.rejected, *sorted(outputs, key=lambda output: (output.time or never, output.tank_id or ""))]
    display = replace(given_display_units(), zone=ZoneInfo(options.time_zone))
    with console.progress_bar("Writing the report", None):
        for kind, name in OUTPUT_FILES.items():
            with (out / f"{name}.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(output.model_dump_json() + "\n" for output in ordered if output.type == kind)
        page = report_page("fermtwin report", report_data(logs.batches, ordered, scores, display))
        (out / "report.html").write_text(page, encoding="utf-8")
    counts = Counter[str](output.type for output in ordered)
    summary = ", ".join(f"{name}: {counts[kind]:,}" for kind, name in OUTPUT_FILES.items())
    console.out.print(f"Batches: {len(logs.batches):,}, {summary}. Open {out / 'report.html'}", soft_wrap=True)
    raise typer.Exit(1 if logs.unreadable else 0)
