"""The `fermtwin` command. Commands import the large libraries only when they run, so that help is quick."""

import logging
import sys

import typer

from fermtwin.services.cli import (
    backups,
    batch,
    bookings,
    cellar,
    chillers,
    curves,
    export,
    imports,
    logs,
    models,
    nir,
    planning,
    plant,
    processes,
    simulation,
    tanks,
    tokens,
    users,
    when,
    wine,
)
from fermtwin.services.cli.console import print_error
from fermtwin.services.cli.encoding import use_utf8
from fermtwin.twin.errors import FermtwinError

app = typer.Typer(
    help="A digital twin for fermentation tanks: forecasts, alerts and temperature advice.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    simulation.demo,
    logs.replay,
    logs.backtest,
    logs.convert,
    planning.what_if,
    curves.fit,
    cellar.serve,
    cellar.watch,
    cellar.lookout,
    cellar.accept_clock,
    cellar.accept_loss,
    export.export,
    backups.backup,
    backups.restore,
    cellar.restored,
    simulation.simulate,
    models.train,
    wine.tune,
):
    app.command()(command)
app.command(context_settings=when.TAKES_NEGATIVE_NUMBERS)(when.when)
batch.app.command("import")(imports.import_sheet)
batch.app.command()(processes.done)
app.add_typer(batch.app, name="batch")
app.add_typer(processes.app, name="process")
tanks.app.command()(bookings.book)
tanks.app.command()(bookings.bookings)
tanks.app.command()(bookings.unbook)
app.add_typer(tanks.app, name="tank")
app.add_typer(chillers.app, name="chiller")
app.add_typer(plant.app, name="plant")
app.add_typer(users.app, name="user")
app.add_typer(tokens.app, name="token")
app.add_typer(nir.app, name="nir")


def main() -> None:
    """Run the command line, and turn every expected error into one line and an exit status."""
    use_utf8()
    # The clients retry by themselves and are loud about it. What they give up on reaches us as an exception.
    logging.basicConfig(level=logging.CRITICAL)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="fermtwin", standalone_mode=False))
    except FermtwinError as error:
        print_error(str(error))
    except typer.TyperException as error:
        print_error(f"{error.format_message()} (see --help)")
        sys.exit(2)
    except (typer.Abort, KeyboardInterrupt):
        sys.exit(130)
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.exit(1)
