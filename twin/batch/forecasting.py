"""Makes a batch's forecast at one slot from its record, and gathers what the alert rules and the controller see."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fermtwin.twin.alerts.notices import Header
from fermtwin.twin.alerts.observation import MOVED_PLATO, BatchObservation, ForecastAndEstimate
from fermtwin.twin.alerts.rules.sensors import diagnose_sensors
from fermtwin.twin.alerts.states import AlertStates
from fermtwin.twin.alerts.verdicts import Finding
from fermtwin.twin.batch.estimating import Estimator, joined, with_outlook
from fermtwin.twin.errors import InputError
from fermtwin.twin.forecast.model import InferenceRequest, InferenceResult, PlanRequest
from fermtwin.twin.forecast.network import STEPS
from fermtwin.twin.forecast.streaming import allow_for_hop_creep, forecast_fields
from fermtwin.twin.profiles.expectations import Expectations, batch_style
from fermtwin.twin.profiles.profile import Profile
from fermtwin.twin.record.remarks import Remarks
from fermtwin.twin.schema.outputs import Forecast, PlanPoint
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import CHANNELS, SLOT_H, TEMP, closing_hour, slot_of
from fermtwin.twin.wine.channels import PROBES, Wine
from fermtwin.twin.wine.vlstm import WINDOW

WHAT_IF_RANGE_C = 6.5  # Yeast may stop further than this from its temperature, so a what-if there has no finish.
SETTLING_WITHIN_PLATO = 1.0  # A batch that is forecast to fall by less than this is settling where it is.

_OF_THE_PRESENT = {"abv_percent", "attenuation_percent"}

Result = TypeVar("Result")
# A computation that needs the LSTM. It yields a request and is sent the result, so that the caller can gather many
# tanks' requests into one call of the network.
NeedsInference = Generator[InferenceRequest, InferenceResult, Result]
# Gives the temperature limits of the step that the batch's recipe had reached at an hour.
LimitsAt = Callable[[float], tuple[float, float] | None]


@dataclass(frozen=True)
class ClosedSlot:
    """A half-hour slot as it was judged, with the LSTM's result, whose origin can be forecast from under a plan."""

    obs: BatchObservation
    result: InferenceResult  # joined to the estimate
    sensor_diagnosis: Finding | None
    hopped_h: float | None  # of the dry hop that its forecast allows for


@dataclass
class Forecaster:
    """Forecasts one batch at one slot after another, by what had been measured and added up to each."""

    estimator: Estimator
    header: Header
    profile: Profile

    def __post_init__(self) -> None:
        self.record, self.models = self.estimator.record, self.estimator.models

    def observe(self, slot: int, alerts: AlertStates, limits_at: LimitsAt) -> NeedsInference[ClosedSlot]:
        """Forecast from a slot, which moves the LSTM's state there."""
        obs, diagnosis = self.observe_past(slot, alerts, limits_at, looks_ahead=True)
        request = self.estimator.request(obs.series)
        hopped_h = self._hopped_h(obs.hours, alerts)
        made, result = self._forecast((yield request), obs, hopped_h)
        return ClosedSlot(replace(obs, make_forecast=lambda _: made), result, diagnosis, hopped_h)

    def observe_past(
        self, slot: int, alerts: AlertStates, limits_at: LimitsAt, looks_ahead: bool
    ) -> tuple[BatchObservation, Finding | None]:
        """Return a slot's observation, whose forecast is made only if it is asked for, and any fault of its sensors."""
        record, hours = self.record, closing_hour(slot)
        merged, hopped_h = record.history.merged(slot + 1), self._hopped_h(hours, alerts)

        def make_forecast(obs: BatchObservation) -> ForecastAndEstimate:
            [result] = self.models.forecaster.run([self.estimator.request(obs.series)])
            return self._forecast(result, obs, hopped_h)[0]

        series, remarks = record.series_of(merged, hours), Remarks.of(record, hours)
        obs = BatchObservation(
            series,
            make_forecast,
            Expectations(record.started, limits_at(hours), self.profile, remarks.normal(series)),
            record.course.balance_at(hours),
            record.lab.until(hours),
            alerts,
            frozenset(channel for channel, name in enumerate(CHANNELS) if record.history.is_sensed(name, slot)),
            remarks,
            looks_ahead,
        )
        return obs, diagnose_sensors(merged, obs)

    def to_publish(self, closed: ClosedSlot, has_outlook: bool) -> Forecast:
        """Return a slot's forecast as people get it: with any outlook, and widened for any later dry hop."""
        obs, hopped_h = closed.obs, self.record.course.balance_at().hopped_h
        is_hopped_since = hopped_h is not None and hopped_h > obs.hours
        changes: dict[str, Any] = {"stage": obs.stage}
        if has_outlook or is_hopped_since:
            result = with_outlook(closed.result, obs.estimate, obs.hours) if obs.estimate else closed.result
            fields = self._fields(result, obs.series, has_outlook, hopped_h if is_hopped_since else closed.hopped_h)
            # The alcohol is of the gravity now, which the rules have gone by.
            changes |= {name: fields[name] for name in fields.keys() - _OF_THE_PRESENT}
        if obs.stage == "soaking":  # Nothing can be said of a ferment that has no yeast yet.
            changes |= {"finish_hours": None, "final_plato": None}
        if self._stops_short(obs.forecast, obs.series, obs.alerts):
            changes["finish_hours"] = None
        return obs.forecast.model_copy(update=changes)

    def what_if(self, slot: int, plan: Sequence[PlanPoint], alerts: AlertStates) -> NeedsInference[Forecast]:
        """Make a slot's forecast again, under other setpoints. This changes nothing."""
        record, hours, model = self.record, closing_hour(slot), self.models.forecaster.name
        series = record.series(slot)
        if series.plato is None or not np.isfinite(series.grid[:, TEMP]).any():
            lacking = "a gravity in its last two days" if series.plato is None else "any temperature"
            raise InputError(
                f"tank {record.started.tank_id} has no forecast from gravity and temperature yet, for want of {lacking}"
            )
        points = sorted(plan, key=lambda point: point.hours)
        ahead_h = hours + SLOT_H * np.arange(1, STEPS + 1)
        plan_c = np.interp(ahead_h, [point.hours for point in points], [point.setpoint_c for point in points])
        request, now_c = self.estimator.request(series), series.latest(TEMP, math.inf) or 0
        unplanned = yield request
        standing = self.estimator.standing(series, unplanned)
        assert standing is not None
        # The estimate may be some hours old, and the plan cannot change those.
        from_now = [PlanPoint(hours=hours, setpoint_c=now_c), PlanPoint(hours=ahead_h[0], setpoint_c=plan_c[0])]
        from_now += [point for point in points if point.hours > ahead_h[0]]
        under_plan = self.estimator.under_plan(standing, from_now)
        result = with_outlook(joined(unplanned, under_plan, hours), under_plan, hours)
        if standing.foresight:  # The LSTM says what a plan does to a sensor's next 12 hours.
            planned = yield PlanRequest(unplanned.origin, plan_c)
            result = result._replace(plato=joined(unplanned, standing, hours).plato + (planned.plato - unplanned.plato))
        fields = self._fields(result, series, True, self._hopped_h(math.inf, alerts))
        if np.abs(plan_c - now_c).max() > WHAT_IF_RANGE_C:
            fields |= {"finish_hours": None, "final_plato": None, "outlook": None}
        forecast = Forecast(**self.header(hours, "what_if", repr(points)), **fields, model=model)
        if self._stops_short(forecast, series, alerts):
            return forecast.model_copy(update={"finish_hours": None})
        return forecast

    def _forecast(
        self, result: InferenceResult, obs: BatchObservation, hopped_h: float | None
    ) -> tuple[ForecastAndEstimate, InferenceResult]:
        """Join the LSTM's result for a slot to the estimate, and return the forecast with that joined result."""
        series, model = obs.series, self.models.forecaster.name
        estimate = self.estimator.standing(series, result)
        self.estimator.store(result, series)
        if estimate:
            result = joined(result, estimate, obs.hours)
        fields = self._fields(result, series, False, hopped_h)
        if obs.expected.style.product not in ("beer", "wash") and (
            wine := self._wine_window(series, slot_of(obs.hours))
        ):
            fields["wine"] = self.models.wine.forecast(wine)
        return ForecastAndEstimate(
            Forecast(**self.header(obs.hours, "forecast"), **fields, model=model), estimate
        ), result

    def _stops_short(self, forecast: Forecast, series: CleanedSeries, alerts: AlertStates) -> bool:
        """Return whether it is stuck, or forecast to settle well above where it should. That is no finish."""
        if "stuck" in alerts.active:
            return True
        final = forecast.final_plato
        if "finished" in alerts.active or final is None or series.plato is None or series.og_plato is None:
            return False
        called_normal = Remarks.of(self.record, series.hours).normal(series)
        highest_plato = Expectations(self.record.started, None, self.profile, called_normal).highest_final_plato(
            series.og_plato
        )
        return final.median > max(highest_plato + MOVED_PLATO, series.plato - SETTLING_WITHIN_PLATO)

    def _hopped_h(self, hours: float, alerts: AlertStates) -> float | None:
        """Return the hour of the latest dry hop, unless the batch has finished since and so will not creep."""
        return None if "finished" in alerts.active else self.record.course.balance_at(hours).hopped_h

    def _fields(
        self, result: InferenceResult, series: CleanedSeries, has_outlook: bool, hopped_h: float | None
    ) -> dict[str, Any]:
        """Return a forecast's fields, adjusted for what the network cannot know: a dry hop, or an addition."""
        if hopped_h is not None:
            result = allow_for_hop_creep(result, max(series.hours - hopped_h, 0))
        by_hand = not self.record.history.is_sensed("plato", slot_of(series.hours))
        fields = forecast_fields(result, series, has_outlook, by_hand, batch_style(self.record.started))
        if self.record.course.balance_at(series.hours).unmeasured:
            fields |= {"abv_percent": None, "attenuation_percent": None}
        return fields

    def _wine_window(self, series: CleanedSeries, slot: int) -> Wine | None:
        """Return the day up to a slot for the wine models, if a nose or a biomass probe is reporting."""
        history = self.record.history
        if not history.sensor_timings(*PROBES):
            return None
        grid = series.grid[-WINDOW:]
        probes = history.latest(PROBES, len(grid), slot + 1)
        return Wine.of(grid, probes, series.og_plato) if np.isfinite(probes).any() else None
