"""The `when` command, which says when a running batch will be down to a gravity."""

from typing import Annotated

import typer

from fermtwin.services.cli import console
from fermtwin.services.cli.entries import TankId, cellar_queries
from fermtwin.twin.errors import InputError

# A dry wine's gravity is negative, and would otherwise be taken for an option.
TAKES_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}


def when(
    tank: TankId,
    gravity: Annotated[str, typer.Argument(metavar="GRAVITY", help="In the cellar's unit, such as 4.5 or 1.018.")],
) -> None:
    """Say when a tank's batch will be down to a gravity, or that it is not expected to get there."""
    from fermtwin.services.presentation.outlook import describe_arrival
    from fermtwin.services.presentation.parse import parse_plato
    from fermtwin.services.queries import canonical_tank_id

    queries = cellar_queries()
    display = queries.display_units
    plato = parse_plato(gravity, display)
    if plato is None:
        raise InputError(f"give a gravity in {display.gravity_label}")
    tank_id = canonical_tank_id(tank, queries.tank_ids())
    queries.running_batch(tank_id)  # Its error lists the tanks that have a batch.
    console.out.print(describe_arrival(tank_id, queries.when(tank_id, plato), display, queries.now()), soft_wrap=True)
    if queries.storage.is_stopped():
        console.print_error(f"no service is running on {queries.settings.data}, so this may be out of date")
