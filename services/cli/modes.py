"""The `fermtwin batch` commands that let the twin move a tank's setpoint."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Annotated, Any

import typer

from fermtwin.services.cli import console
from fermtwin.services.cli.batch import app as app
from fermtwin.services.cli.entries import TankId, TempC, TempF, entry_for, temperature
from fermtwin.twin import events
from fermtwin.twin.errors import InputError
from fermtwin.twin.units import Units


@app.command()
def show(tank: TankId) -> None:
    """Print a tank's batch, forecast, mode, standing alerts and latest advice."""
    from fermtwin.services.settings import load_settings

    with entry_for(tank) as entry:
        state, clock = entry.desk.tank(tank), entry.desk.clock(tank)
    if clock is None or abs(clock - entry.time) > timedelta(minutes=1):
        console.complain(f"the worker's clock is not running, so this is as of {clock or 'an unknown time'}")
    console.out.print("\n".join(_lines(tank, state, entry.time, load_settings().units)), soft_wrap=True)


def _lines(tank: str, state: dict[str, Any], now: datetime, say: Units) -> Iterator[str]:
    batch, supervisor = state["batch"], state["supervisor"]
    started, forecast, proposal = batch["started"], batch["forecast"], supervisor["advisor"]["proposal"]
    days = (now - datetime.fromisoformat(started["time"])) / timedelta(days=1)
    yield f"{tank}: batch {started['batch_id']}, day {days:.1f}, mode {supervisor['mode']}."
    if forecast and forecast["plato"]:
        then, later = (say.gravity(forecast["plato"]["median"][step]) for step in (0, -1))
        finish = f"finish on day {forecast['finish_hours']['median'] / 24:.1f}"
        if "stuck" in batch["book"]["standing"]:
            finish = "no finish in sight"
        yield f"Forecast of day {forecast['hours'] / 24:.1f}: {then}, {later} 12 h later, {finish}."
    if steps := (started["recipe"] or {}).get("steps"):
        number = min(len(supervisor["cursor"]["began_h"]), len(steps))
        step, crash = steps[number - 1], " Its crash is approved." if supervisor["crash"] else ""
        what = f"{step['kind'].replace('_', ' ')}, {say.temp(step['temp_c'])}"
        yield f"Recipe step {number} of {len(steps)}: {what}.{crash}"
    if supervisor["guard"]:
        yield f"Commanding {say.temp(supervisor['guard']['setpoint_c'])}."
    for kind, finding in batch["book"]["standing"].items():
        yield f"{kind}{' (acknowledged)' * finding['acknowledged']}: {finding['message']} {finding['advice']}"
    if proposal and datetime.fromisoformat(proposal["expires_at"]) > now:
        yield proposal["reason"]


@app.command()
def mode(tank: TankId, mode: events.Mode) -> None:
    """Set how much the twin may do. Every new batch starts at advise."""
    with entry_for(tank) as entry:
        entry.send(entry.make(events.ModeSet, mode=mode))


@app.command()
def approve(
    tank: TankId,
    hours: Annotated[float, typer.Option(min=0.25, max=12, help="For how long.")] = 12,
    temp_c: TempC = None,
    temp_f: TempF = None,
) -> None:
    """In mode approve: let the latest plan run, or a setpoint of your own."""
    setpoint_c = temperature(temp_c, temp_f)
    with entry_for(tank) as entry:
        if setpoint_c is not None:
            approved = {"plan": [{"hours": 0, "setpoint_c": setpoint_c}]}
        elif proposal := entry.desk.tank(tank)["supervisor"]["advisor"]["proposal"]:
            approved = {"plan": proposal["plan"], "proposal_id": proposal["id"]}
            console.out.print(proposal["reason"], soft_wrap=True)
        else:
            raise InputError(f"{tank} has no proposal: give a temperature")
        entry.send(entry.make(events.Approval, until=entry.time + timedelta(hours=hours), **approved))


@app.command()
def crash(
    tank: TankId,
    waive: Annotated[bool, typer.Option("--waive-diacetyl", help="Crash a beer with no passed test.")] = False,
) -> None:
    """Allow the recipe's crash, once the steps before it are over."""
    with entry_for(tank) as entry:
        entry.send(entry.make(events.CrashApproval, waive_diacetyl=waive))
