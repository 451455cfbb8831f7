"""A running tank at a glance. It holds no age, so it stays true until the tank next changes."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from fermtwin.twin.batch_twin import BatchTwin
from fermtwin.twin.grid import CHANNELS
from fermtwin.twin.outputs import AlertKind, Severity

CURRENT = timedelta(hours=48)  # an older value is not shown as the tank's
SHOWN = ("plato", "temp_c", "ph")


class Level(NamedTuple):
    value: float
    time: datetime


@dataclass(frozen=True)
class TankStatus:
    tank_id: str
    batch_id: str
    pitched: datetime
    levels: dict[str, Level]
    read_at: datetime | None
    forecast_12h_plato: float | None
    finish_hours: float | None
    alerts: dict[AlertKind, Severity]

    @classmethod
    def of(cls, batch: BatchTwin) -> Self:
        progress, pitched, last_h = batch.progress(), batch.started.time, batch.history.last_h()
        levels = {}
        for name in SHOWN:
            if (value := progress.latest(channel := CHANNELS.index(name), math.inf)) is not None:
                at_h = min(progress.hours - float(progress.ages_h(channel)[0]), batch.history.last_h(name) or 0)
                levels[name] = Level(value, pitched + timedelta(hours=at_h))
        forecast = batch.forecast
        finish = forecast.finish_hours if forecast and "stuck" not in batch.book.standing else None
        return cls(
            tank_id=batch.started.tank_id,
            batch_id=batch.started.batch_id,
            pitched=pitched,
            levels=levels,
            read_at=None if last_h is None else pitched + timedelta(hours=last_h),
            forecast_12h_plato=forecast.plato.median[-1] if forecast and forecast.plato else None,
            finish_hours=finish.median if finish else None,
            alerts={kind: finding.severity for kind, finding in batch.book.standing.items()},
        )

    def levels_at(self, now: datetime) -> dict[str, Level]:
        return {name: level for name, level in self.levels.items() if now - level.time <= CURRENT}
