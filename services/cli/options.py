"""Declares the options that several commands share, and turns their values into logs, models and recipes."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from fermtwin.services.cli.console import print_error, tracked
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.batch_log import BatchLog
from fermtwin.twin.schema.outputs import Rejected

if TYPE_CHECKING:
    from fermtwin.services.presentation.display_units import DisplayUnits
    from fermtwin.twin.batch.models import Models
    from fermtwin.twin.logs import LogOptions
    from fermtwin.twin.schema.recipe import Recipe
    from fermtwin.twin.schema.references import References

Files = Annotated[list[Path], typer.Argument(metavar="FILE…", help="Logs, as CSV, .xlsx or JSON.", show_default=False)]
OwnLogs = Annotated[list[Path] | None, typer.Argument(metavar="[FILE…]", help="Your logs.", show_default=False)]
ModelFile = Annotated[Path | None, typer.Option(help="A model from `train`, in place of the shipped one.")]
WineModelFile = Annotated[Path | None, typer.Option(help="A model from `tune`, in place of the shipped one.")]
RecipeName = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="ale, lager, white-wine, red-wine, wash, or a TOML file.")
]
ReferencesFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Bands from `fit --brands`.")]
ModelOut = Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="Where the model goes.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="The same seed gives the same result.")]


def given_display_units() -> "DisplayUnits":
    """Return the units and time zone of the environment and the file, for a command that needs no service."""
    from fermtwin.services.presentation.display_units import DisplayUnits
    from fermtwin.services.settings import load_settings

    return DisplayUnits.of(load_settings())


def _log_option(*names: str, **more: Any) -> Any:
    """Declare an option in the log reader's panel of the help."""
    return typer.Option(*names, rich_help_panel="Where a file cannot tell", **more)


def _log_options(
    column: Annotated[
        list[str] | None, _log_option(metavar="FIELD=HEADER", help="Such as plato='Wort gravity'.")
    ] = None,
    gravity_unit: Annotated[
        str | None, _log_option(metavar="UNIT", help="plato, brix, sg, baume, oechsle or points.")
    ] = None,
    temp_unit: Annotated[str | None, _log_option(metavar="c|f")] = None,
    time_zone: Annotated[str | None, _log_option(help="Of times with no offset, if not the cellar's own.")] = None,
    day_first: Annotated[bool | None, _log_option("--day-first/--month-first", help="The order in 03/04/2025.")] = None,
) -> "LogOptions":
    """Check the log reader's options and gather them. `with_log_options` copies this signature into a command's."""
    from fermtwin.twin.logs import LogOptions
    from fermtwin.twin.logs.options import LogGravityUnit

    if any("=" not in pair for pair in column or ()):
        raise InputError("--column takes FIELD=HEADER, such as plato='Wort gravity'")
    columns = {name.strip(): header for name, header in (pair.split("=", 1) for pair in column or ())}
    gravity = _one_of("--gravity-unit", gravity_unit, *get_args(LogGravityUnit))
    temp = _one_of("--temp-unit", temp_unit, "c", "f")
    return LogOptions(columns, gravity, temp, time_zone or given_display_units().zone.key, day_first)


def _one_of(option: str, value: str | None, *choices: str) -> Any:
    """Return an option's value in lower case, or raise `InputError` if it is none of the choices."""
    if value is not None and value.lower() not in choices:
        raise InputError(f"{option} takes {' or '.join(choices)}, not {value!r}")
    return value and value.lower()


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the log reader's options, gathered into its first parameter."""
    shared = inspect.signature(_log_options).parameters

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        command(_log_options(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


@dataclass
class Logs:
    """The batches and rejected rows of several files, and the number of files that could not be read."""

    batches: list[BatchLog] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    unreadable: int = 0


def read_logs(files: list[Path], options: "LogOptions") -> Logs:
    """Read all the files, and exit with status 1 if none gives a batch.

    An unreadable file is reported and stops no other. The caller exits with 1 once the rest is done.
    """
    from fermtwin.twin.logs import read_log

    logs = Logs()
    for path in tracked("Reading", dict.fromkeys(files)):
        try:
            log = read_log(path, options)
        except InputError as error:
            print_error(str(error))
            logs.unreadable += 1
        else:
            logs.batches += log.batches
            logs.rejected += log.rejected
            if log.ignored_columns:
                print_error(f"{path.name}: ignored columns: {', '.join(log.ignored_columns):.500}")
    if not logs.batches and logs.unreadable:
        raise typer.Exit(1)
    return logs


def load_models(forecaster: Path | None = None, wine: Path | None = None) -> "Models":
    """Load the models that the command line names, or else those in the settings, or else the shipped ones."""
    from threadpoolctl import threadpool_limits

    from fermtwin.services.settings import load_settings
    from fermtwin.twin.batch.models import Models
    from fermtwin.twin.forecast.model import load_model, shipped_model
    from fermtwin.twin.wine.model import load_wine_model, shipped_wine_model

    threadpool_limits(1)  # An inference step is too small to share between threads.
    settings = load_settings()
    forecaster = forecaster or settings.model
    wine = wine or settings.wine_model
    return Models(
        load_model(forecaster) if forecaster else shipped_model(),
        load_wine_model(wine) if wine else shipped_wine_model(),
    )


def recipe_from(name: str | None) -> "Recipe | None":
    """Load the recipe that the command line names, if it names one."""
    from fermtwin.services.settings import load_settings
    from fermtwin.twin.formats.recipe_file import load_recipe

    return load_recipe(name, load_settings().recipes) if name else None


def bands_from(references: Path | None) -> "References":
    """Load the bands that the command line names, or else those in the settings, or else none."""
    from fermtwin.services.settings import load_settings
    from fermtwin.twin.schema.references import References, load_references

    path = references or load_settings().references
    return load_references(path) if path else References()
