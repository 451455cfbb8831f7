"""The cellar, and one tank, in the terminal."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from rich.table import Table
from rich.text import Text

from fermtwin.control import Cellar
from fermtwin.control.status import TankStatus
from fermtwin.services.telling import by_name, when_told
from fermtwin.services.words import Words
from fermtwin.twin.alerts.names import headline

DAY = timedelta(days=1)


def cellar_table(tanks: Iterable[TankStatus], now: datetime, words: Words) -> Table:
    table = Table("Tank", "Batch", "Day", "Gravity", "Temperature", "Tank free", "Alerts", title=words.moment(now))
    for tank in sorted(tanks, key=lambda tank: by_name(tank.tank_id)):
        if batch := tank.batch:
            levels = batch.levels_at(now)
            cells = [
                tank.tank_id,
                batch.batch_id,
                f"{(now - batch.pitched) / DAY:.1f}",
                words.units.gravity(levels["plato"].value) if "plato" in levels else "",
                words.units.temp(levels["temp_c"].value) if "temp_c" in levels else "",
                "\n".join(filter(None, when_told(tank, batch.free, "Now", now, words))),
                ", ".join(headline(notice.alert) for notice in tank.notices if notice.stands),
            ]
            table.add_row(*map(Text, cells))
    return table


def tank_lines(cellar: Cellar, tank_id: str, now: datetime, words: Words) -> Iterator[str]:
    tank, status, say = cellar.tank(tank_id), cellar.status(tank_id), words.units
    assert tank and tank.batch and status.batch
    started, forecast, supervisor = tank.batch.started, tank.batch.forecast, tank.supervisor
    yield f"{tank_id}: batch {started.batch_id}, day {(now - started.time) / DAY:.1f}, mode {supervisor.mode}."
    if forecast and forecast.plato:
        then, later = (say.gravity(forecast.plato.median[step]) for step in (0, -1))
        yield f"Forecast of {words.moment(forecast.time)}: {then}, and {later} 12 h later."
    for label, span, past in (
        ("Gravity settles", status.batch.finish, "Done"),
        ("Tank free", status.batch.free, "Now"),
    ):
        answer, remark = when_told(status, span, past, now, words)
        yield f"{label}: {answer}{f' ({remark})' if remark else ''}."
    if started.recipe and (steps := started.recipe.steps):
        number, step = min(len(supervisor.cursor.began_h), len(steps)), supervisor.cursor.step(started.recipe)
        crash = " Its crash is approved." if supervisor.crash else ""
        yield f"Recipe step {number} of {len(steps)}: {step.kind.replace('_', ' ')}, {say.temp(step.temp_c)}.{crash}"
    if supervisor.guard:
        yield f"Commanding {say.temp(supervisor.guard.setpoint_c)}."
    for kind, finding in tank.batch.book.standing.items():
        yield f"{kind}{' (acknowledged)' * finding.acknowledged}: {finding.message} {finding.advice}"
    if (proposal := supervisor.open_proposal) and proposal.expires_at > now:
        yield proposal.reason
