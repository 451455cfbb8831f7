"""`TankStatus`, a tank at a glance for the page, the metrics and the bridges.

It holds times and never ages, so it stays true until the tank next changes.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from fermtwin.control.cellar.deliveries import AlertDelivery
from fermtwin.control.cellar.levels import Level, level_sources, levels_from, sources_after_readings
from fermtwin.control.cellar.tank import Tank
from fermtwin.control.cellar.task_status import TaskStatus, task_statuses
from fermtwin.control.cellar.trend import Trend
from fermtwin.control.planning.free_time import steps_end_h
from fermtwin.control.supervision.modes import State
from fermtwin.control.supervision.recipe_progress import RecipeProgress
from fermtwin.control.supervision.supervisor import Supervisor
from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.schema.events import Mode, Sample, TankBooked
from fermtwin.twin.schema.outputs import Interval, Stage
from fermtwin.twin.series.cleaned import CleanedSeries

CURRENT = timedelta(hours=48)  # An older value than this is not shown as the tank's.
SAMPLE_STANDS = timedelta(hours=30)  # A sample is not stale until the next morning's round has been missed.
_FOR_EVER_H = 1e5
_CRASHED_WITHIN_C = 3.0


class Span(NamedTuple):
    """The 5th, 50th and 95th percentiles of a time."""

    low: datetime
    median: datetime
    high: datetime


class LatestSample(NamedTuple):
    """When a batch's latest sample was taken, and the entry that holds it."""

    time: datetime
    entry_id: str


@dataclass(frozen=True)
class BatchStatus:
    """A running batch at a glance."""

    batch_id: str
    beer: str | None  # its brand, or else its style
    product: str | None
    pitched: datetime
    levels: dict[str, Level]
    read_at: datetime | None  # of its gravity, if it has had one, since a thermostat must not hide a dead hydrometer
    forecast_12h_plato: float | None
    finish: Span | None
    free: Span | None  # once the recipe's steps, or the brand's usual days in the tank, are over too
    stops_short: bool
    mode: Mode
    commanding: bool  # commands are being issued, whether or not the plant follows them
    asks_until: datetime | None  # until when a plan or a crash waits to be approved
    switch: tuple[datetime, bool] | None = None  # when the plant last reported its Remote switch, and whether it was on
    stage: Stage | None = None
    tasks: list[TaskStatus] = field(default_factory=list)
    on_time_probability: float | None = None  # that the tank is empty for its next booking
    record_id: str = ""
    trend: Trend | None = None
    sample: LatestSample | None = None
    asks_for_crash: bool = False

    @classmethod
    def of(cls, batch: BatchTwin, supervisor: Supervisor, series: CleanedSeries, levels: dict[str, Level]) -> Self:
        started, forecast = batch.started, batch.forecast
        finish_h = forecast.finish_hours if forecast else None
        asks_for_crash = supervisor.recipe_progress.crash_waiting and not _is_crashed(batch, levels)
        return cls(
            batch_id=started.batch_id,
            beer=started.brand or started.style,
            product=batch.expected.style.product,
            pitched=started.time,
            levels=levels,
            read_at=_read_at(batch),
            forecast_12h_plato=forecast.plato.median[-1] if forecast and forecast.plato else None,
            finish=_span(batch, finish_h) if finish_h else None,
            free=_span(batch, _free_hours(batch, supervisor.recipe_progress, finish_h)) if finish_h else None,
            stops_short=bool(forecast and forecast.final_plato and not finish_h),
            mode=supervisor.mode,
            commanding=supervisor.state.commands,
            asks_until=batch.time_at(_FOR_EVER_H) if asks_for_crash else _plan_waits_until(supervisor),
            asks_for_crash=asks_for_crash,
            stage=forecast.stage if forecast else None,
            switch=supervisor.plant.switch,
            tasks=task_statuses(batch),
            on_time_probability=supervisor.on_time_probability,
            record_id=batch.record.id,
            trend=Trend.of(batch, series),
            sample=_latest_sample(batch),
        )

    def is_stale(self, name: str, now: datetime) -> bool:
        """Return whether a level is too old to show as current. A hand sample and a sensor each have their limit."""
        level = self.levels[name]
        if self.sample and abs(level.time - self.sample.time) < timedelta(minutes=1):
            return now - level.time > SAMPLE_STANDS
        return level.is_late(now)

    def levels_at(self, now: datetime) -> dict[str, Level]:
        """Return the levels that are recent enough to be shown as the tank's."""
        return {name: level for name, level in self.levels.items() if now - level.time <= CURRENT}


@dataclass(frozen=True)
class TankStatus:
    """A tank at a glance: its batch if it has one, when it was last emptied, and what people should know of it."""

    tank_id: str
    batch: BatchStatus | None
    emptied: datetime | None
    notices: list[AlertDelivery]
    bookings: list[TankBooked] = field(default_factory=list)  # the soonest first. Some may have lapsed since
    cooling_basis: str = ""


class LiveStatus:
    """A tank's status, which follows its readings until anything else changes the tank.

    Cleaning a whole series costs many times what a reading does, so it is left to the close of the slot unless a
    reading is a surprise. Only the trend waits for that.
    """

    def __init__(self, tank_id: str, tank: Tank, units: Units) -> None:
        self._tank_id = tank_id
        self._tank = tank
        self._units = units
        self.has_new_readings = False
        self._status = self._build()

    def current(self) -> TankStatus:
        if self.has_new_readings:
            self._status = self._with_new_readings() or self._build()
            self.has_new_readings = False
        return self._status

    def _build(self) -> TankStatus:
        tank, shown, notices = self._tank, None, []
        if batch := tank.batch:
            series = batch.series()
            self._sources = level_sources(batch, series)
            shown = BatchStatus.of(batch, tank.supervisor, series, levels_from(self._sources, batch))
            notices = [AlertDelivery.of(notice, self._units) for notice in batch.notices.all()]
        emptied = tank.ended.time if tank.ended else None
        return TankStatus(self._tank_id, shown, emptied, notices, list(tank.bookings.events), tank.cooling_basis)

    def _with_new_readings(self) -> TankStatus | None:
        batch, supervisor, shown = self._tank.batch, self._tank.supervisor, self._status.batch
        if batch is None or shown is None or supervisor.recipe_progress.crash_waiting:  # Cooling ends that wait.
            return None
        if (sources := sources_after_readings(self._sources, batch)) is None:
            return None
        self._sources = sources
        levels = levels_from(sources, batch)
        shown = replace(shown, levels=levels, read_at=_read_at(batch), switch=supervisor.plant.switch)
        return replace(self._status, batch=shown)


def _read_at(batch: BatchTwin) -> datetime | None:
    last_h = batch.history.last_h("plato")
    if last_h is None:
        last_h = batch.history.last_h()
    return None if last_h is None else batch.time_at(last_h)


def _span(batch: BatchTwin, hours: Interval) -> Span:
    return Span(batch.time_at(hours.low), batch.time_at(hours.median), batch.time_at(hours.high))


def _latest_sample(batch: BatchTwin) -> LatestSample | None:
    samples = [
        LatestSample(entry.event.time, entry_id)
        for entry_id, entry in batch.record.entries.items()
        if isinstance(entry.event, Sample) and not entry.is_withdrawn
    ]
    return max(samples, default=None)


def _is_crashed(batch: BatchTwin, levels: dict[str, Level]) -> bool:
    """Return whether people have brought a batch to its recipe's crash temperature themselves."""
    recipe = batch.started.recipe
    return bool(recipe and "temp_c" in levels and levels["temp_c"].value < recipe.steps[-1].temp_c + _CRASHED_WITHIN_C)


def _plan_waits_until(supervisor: Supervisor) -> datetime | None:
    if supervisor.state is State.AWAITING_APPROVAL and (advice := supervisor.open_advice):
        return advice.proposal.expires_at
    return None


def _free_hours(batch: BatchTwin, steps: RecipeProgress, finish_h: Interval) -> Interval:
    """Return when the tank comes free: by the recipe's steps, else by the brand's habit, else at the finish."""
    recipe, reference = batch.started.recipe, batch.started.reference
    if recipe and recipe.steps:
        return Interval(**{name: steps_end_h(recipe, steps, hours, batch.now_h) for name, hours in finish_h})
    if batch.estimate and (stay_h := batch.estimate.stay_hours):
        return Interval(**{name: max(hours, min(getattr(finish_h, name), finish_h.median)) for name, hours in stay_h})
    return reference.free_hours(finish_h) if reference else finish_h
