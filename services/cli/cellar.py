"""The commands of a real installation: `serve`, `watch`, `lookout`, and those that settle a clock fault or a loss."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fermtwin.services.cli import console
from fermtwin.services.cli.entries import warn_if_stopped
from fermtwin.services.cli.options import ModelFile, WineModelFile, load_models
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import Input, InputsLost, Tick


def serve(
    data: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the cellar is kept. Other commands use FERMTWIN_DATA.")
    ] = None,
    external_clock: Annotated[
        bool, typer.Option("--external-clock", help="Write no ticks and no commands: for old or sped-up streams.")
    ] = False,
    model: ModelFile = None,
    wine_model: WineModelFile = None,
) -> None:
    """Run a real cellar: on one data folder, or on Kafka and Redis if FERMTWIN_KAFKA is set."""
    from fermtwin.services.serve import run_service
    from fermtwin.services.settings import load_settings

    run_service(load_settings(data), load_models(model, wine_model), uses_wall_clock=not external_clock)


def watch(
    tank: Annotated[str | None, typer.Option(help="Only this tank.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each alert as it was published.")] = False,
) -> None:
    """Print the alerts that stand, then follow new ones."""
    from fermtwin.services.settings import load_settings
    from fermtwin.services.storage.alert_feed import follow_alerts
    from fermtwin.services.storage.backends import storage_of
    from fermtwin.services.stored_settings import following_stored

    settings = load_settings()
    storage = storage_of(settings)
    with following_stored(storage, settings) as current_settings:
        for alert in follow_alerts(storage):
            if tank is not None and alert.tank_id is not None and alert.tank_id.casefold() != tank.casefold():
                continue
            if as_json:
                print(alert.model_dump_json(), flush=True)
            else:
                console.print_alert(alert, current_settings().time_zone)


def lookout(address: Annotated[str, typer.Argument(help="The service's, such as http://cellar:8750.")]) -> None:
    """Tell the phones when the service has died or hung. On another machine, name them in FERMTWIN_NOTIFY."""
    from fermtwin.services.live_settings import last_known_channels
    from fermtwin.services.notify.watchdog import watch_service
    from fermtwin.services.settings import load_settings

    if not address.startswith(("http://", "https://")):
        raise InputError("give the service's address as http://HOST:PORT")
    settings = load_settings()
    console.out.print(f"Looking out for {address}.")
    if not last_known_channels(settings):
        console.print_error("there is nobody to tell yet: set FERMTWIN_NOTIFY, or add a phone on this machine's page")
    watch_service(address, lambda: last_known_channels(settings), console.print_error)


def accept_clock() -> None:
    """Confirm that this machine's time is right, after a `clock_fault` alert."""
    now = datetime.now(UTC)
    typer.confirm(f"It is {now:%Y-%m-%d %H:%M} UTC. Readings dated later will be dropped. Is that right?", abort=True)
    _write_to_every_partition(Tick(time=datetime.now(UTC), accepted=True))
    console.out.print("The clock is accepted.")
    warn_if_stopped()


def accept_loss() -> None:
    """Clear an `inputs_lost` alert, once every running batch has been checked."""
    _write_to_every_partition(InputsLost(time=datetime.now(UTC), accepted=True))
    console.out.print("The loss is accepted.")
    warn_if_stopped()


def restored() -> None:
    """Say that the whole machine has gone back to a backup, before any worker starts. Commands then stop."""
    from fermtwin.services.settings import load_settings
    from fermtwin.services.storage.backends import storage_of
    from fermtwin.services.storage.errors import CacheError

    now = datetime.now(UTC)
    checkpoints = storage_of(load_settings()).checkpoints
    cause = f"The log was restored from a backup at {now:%Y-%m-%d %H:%M} UTC"
    partitions = _write_to_every_partition(InputsLost(time=now, cause=cause))
    # A restored checkpoint would tell the bridges that tanks are still being commanded.
    with suppress(CacheError):
        for number in range(partitions):
            checkpoints.clear(number)


def _write_to_every_partition(event: Input) -> int:
    """Write an event into every partition's log, and return how many partitions there are."""
    from fermtwin.services.settings import load_settings
    from fermtwin.services.storage.backends import storage_of

    with storage_of(load_settings()).open_writer() as writer:
        writer.write([event])
        return writer.partition_count
