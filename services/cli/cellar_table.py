"""Formats the state of the cellar, or of one tank, for the terminal."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta

from rich.table import Table
from rich.text import Text

from fermtwin.control import Cellar
from fermtwin.control.cellar.deliveries import AlertDelivery
from fermtwin.control.cellar.levels import LATE_AFTER, Level
from fermtwin.control.cellar.status import TankStatus
from fermtwin.services.plant.authority import Authority
from fermtwin.services.presentation.descriptions import describe_finish, natural_sort_key
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.processes import describe_task, describe_timing
from fermtwin.twin.alerts.names import headline

DAY = timedelta(days=1)


def cellar_table(
    tanks: Iterable[TankStatus],
    now: datetime,
    display: DisplayUnits,
    authorities: Mapping[str, Authority] | None = None,
) -> Table:
    """Return a table with a row for each running batch. `authorities` says who controls each tank's setpoint."""
    table = Table("Tank", "Batch", "Day", "Gravity", "Temperature", "Tank free", "Alerts", title=display.moment(now))
    for tank in sorted(tanks, key=lambda tank: natural_sort_key(tank.tank_id)):
        if batch := tank.batch:
            remarks = [headline(notice.alert) for notice in tank.notices if notice.stands]
            authority = authorities.get(tank.tank_id) if authorities else None
            if authority and not authority.is_ours:
                remarks.append(authority.text)
            cells = [
                tank.tank_id,
                batch.batch_id,
                f"{(now - batch.pitched) / DAY:.1f}",
                _level_text(batch.levels.get("plato"), display.units.gravity, now, display),
                _level_text(batch.levels.get("temp_c"), display.units.temp, now, display),
                "\n".join(filter(None, describe_finish(tank, batch.free, "Now", now, display))),
                ", ".join(remarks),
            ]
            table.add_row(*map(Text, cells))
    return table


def _level_text(level: Level | None, format_value: Callable[[float], str], now: datetime, display: DisplayUnits) -> str:
    """Format a value, with its age if it is no longer recent."""
    if level is None:
        return ""
    if level.is_late(now):
        return f"{format_value(level.value)}\n{display.ago(level.time, now)}"
    return format_value(level.value)


def tank_lines(
    cellar: Cellar, tank_id: str, now: datetime, display: DisplayUnits, authority: Authority | None
) -> Iterator[str]:
    """Yield sentences on a running batch: its levels, forecast, finish, recipe step, setpoint, alerts and advice."""
    units = display.units
    tank = cellar.tank(tank_id)
    status = cellar.status(tank_id, units)
    assert tank and tank.batch and status.batch
    started = tank.batch.started
    forecast = tank.batch.forecast
    supervisor = tank.supervisor
    yield f"{tank_id}: batch {started.batch_id}, day {(now - started.time) / DAY:.1f}, mode {supervisor.mode}."
    if status.batch.stage:
        yield f"Stage: {status.batch.stage}."
    for name, label, worded in (("plato", "Gravity", units.gravity), ("temp_c", "Temperature", units.temp)):
        if level := status.batch.levels.get(name):
            yield f"{label}: {worded(level.value)}, {display.ago(level.time, now)}."
    if forecast and forecast.plato:
        then, later = (units.gravity(forecast.plato.median[step]) for step in (0, -1))
        age = f" ({display.ago(forecast.time, now)})" if now - forecast.time > LATE_AFTER else ""
        yield f"Forecast for {display.moment(forecast.time)}{age}: {then}, and {later} 12 h later."
    for label, span, past in (
        ("Gravity settles", status.batch.finish, "Done"),
        ("Tank free", status.batch.free, "Now"),
    ):
        answer, remark = describe_finish(status, span, past, now, display)
        yield f"{label}: {answer} ({remark})." if remark else f"{label}: {answer}."
    if started.recipe and (steps := started.recipe.steps):
        number = min(len(supervisor.recipe_progress.began_h), len(steps))
        step = supervisor.recipe_progress.step(started.recipe)
        crash = " Its crash is approved." if supervisor.crash else ""
        yield f"Recipe step {number} of {len(steps)}: {step.kind.replace('_', ' ')}, {units.temp(step.temp_c)}.{crash}"
    for task in status.batch.tasks:
        yield f"Task {task.number}: {describe_task(task.task, display)}. {describe_timing(task, now, display)}."
    if setpoint := status.batch.levels.get("setpoint_c"):
        yield f"The thermostat was at {units.temp(setpoint.value)} {display.ago(setpoint.time, now)}."
    if supervisor.guard and authority:
        asked = units.temp(supervisor.guard.setpoint_c)
        yield f"Commanding {asked}." if authority.is_ours else f"{authority.text}, so it may not be at our {asked}."
    yield from alert_lines(status.notices)
    if (proposal := supervisor.open_proposal(units)) and proposal.expires_at > now:
        yield proposal.reason


def alert_lines(notices: Iterable[AlertDelivery]) -> Iterator[str]:
    """Yield a line for each alert that stands."""
    for notice in notices:
        if notice.stands:
            alert = notice.alert
            acknowledged = " (acknowledged)" if notice.acknowledged else ""
            if notice.snooze:
                acknowledged = " (snoozed)"
            yield f"{alert.kind}{acknowledged}: {alert.message.removeprefix(f'{alert.tank_id}: ')} {alert.advice}"
