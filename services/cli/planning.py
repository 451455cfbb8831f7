"""The `what-if` command, which forecasts a running batch from its log at other temperatures."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from fermtwin.services.cli import console
from fermtwin.services.cli.options import ModelFile, given_display_units, load_models, read_logs, with_log_options
from fermtwin.services.playback import tank_events
from fermtwin.twin.chemistry.units import to_celsius
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import Tick
from fermtwin.twin.schema.outputs import Forecast, PlanPoint

if TYPE_CHECKING:
    from fermtwin.twin.logs import LogOptions

EVENTS_AT_ONCE = 500  # Progress is shown after each such piece of a log.


@with_log_options
def what_if(
    options: "LogOptions",
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The batch's log so far.")],
    setpoint_c: Annotated[
        list[float] | None, typer.Option(min=-2, max=40, help="A setpoint to try. Repeat it.")
    ] = None,
    setpoint_f: Annotated[list[float] | None, typer.Option(min=28, max=104, help="The same in °F.")] = None,
    batch: Annotated[str | None, typer.Option(help="Which batch, in a log of several.")] = None,
    model: ModelFile = None,
) -> None:
    """Forecast a batch from the end of its log, as it is and at other setpoints."""
    setpoints_c = {f"{temp_c:g} °C": temp_c for temp_c in sorted(setpoint_c or ())}
    setpoints_c |= {f"{temp_f:g} °F": to_celsius(temp_f, "f") for temp_f in sorted(setpoint_f or ())}
    if not setpoints_c:
        raise InputError("give --setpoint-c or --setpoint-f")
    logs = [log for log in read_logs([file], options).batches if batch in (None, log.started.batch_id)]
    if len(logs) != 1:
        raise InputError(f"{file.name} holds {len(logs)} such batches: name one with --batch")
    from fermtwin.control import Cellar

    cellar = Cellar(load_models(model))
    # The batch is still running, so a tick takes the place of the event that would end it.
    *events, end = tank_events(logs)
    played = [*events, Tick(time=end.time + timedelta(seconds=1))]
    starts = console.tracked("Following the log", range(0, len(played), EVENTS_AT_ONCE))
    outputs = [output for start in starts for output in cellar.process(played[start : start + EVENTS_AT_ONCE])]
    alternatives = {
        name: cellar.what_if(end.tank_id, [PlanPoint(hours=0, setpoint_c=temp_c)])
        for name, temp_c in setpoints_c.items()
    }
    latest = next(output for output in reversed(outputs) if isinstance(output, Forecast))
    console.out.print(_comparison_table(latest, alternatives))


def _comparison_table(latest: Forecast, alternatives: dict[str, Forecast]) -> Table:
    """Tabulate the latest forecast and, under it, the forecast at each other setpoint."""
    title = Text(f"{latest.batch_id} at hour {latest.hours:g}, with 90 % ranges")
    table = Table("Setpoint", "Gravity in 12 h", "Finish, day", title=title)
    units = given_display_units().units
    for name, forecast in {"as it is": latest, **alternatives}.items():
        ahead = forecast.plato
        assert ahead
        median, low, high = (units.gravity(series[-1]) for series in (ahead.median, ahead.low, ahead.high))
        table.add_row(name, f"{median} ({low} to {high})", _finish_text(forecast))
    return table


def _finish_text(forecast: Forecast) -> str:
    if (finish := forecast.finish_hours) is None:
        return "too far from now to tell"
    days = f"{finish.median / 24:.1f} ({finish.low / 24:.1f} to {finish.high / 24:.1f})"
    return f"past: {days}" if finish.median <= forecast.hours else days
