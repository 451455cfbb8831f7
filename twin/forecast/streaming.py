"""Runs the forecaster on a live batch: it carries the LSTM's state between slots, and turns results into forecasts."""

import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fermtwin.twin.chemistry.units import Array, abv_percent
from fermtwin.twin.estimate.paths import FINISH_SCALE_H, FINISH_WITHIN_PLATO, SETTLED_PLATO_PER_DAY
from fermtwin.twin.forecast.features import Context
from fermtwin.twin.forecast.model import STATE_SHAPE, ForecastRequest, InferenceResult
from fermtwin.twin.formats.serialization import Vector
from fermtwin.twin.profiles.styles import Style
from fermtwin.twin.schema.outputs import Interval, QuantileSeries
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PH, SLOT_H

PH_VALID_H = 24.0  # pH is forecast only while it has been measured this recently
NEARLY_DONE_H = 4.0  # with less left than this, the finish is looked for in the readings
HOP_CREEP_H = 336.0
HOP_CREEP_PLATO = 1.5
MIN_OUTLOOK_DAYS = 4
RATE_STEPS = 4  # the published rate is that of the next two hours


@dataclass
class LstmState:
    """The LSTM's state after `slots` rows, with a checksum of all that went into it."""

    state: Vector = field(default_factory=lambda: np.empty(0))
    slots: int = 0
    checksum: int = 0

    def request(self, grid: Array, context: Context, model: str) -> ForecastRequest:
        """Return the request that brings the state up to the end of the grid.

        If the past has changed (a late or struck reading, a sample, a new model), it starts again from the first slot.
        """
        intact = 0 < self.slots < len(grid) and self.checksum == _checksum(grid[: self.slots], context, model)
        if not intact:
            return ForecastRequest(grid, context)
        return ForecastRequest(grid, context, self.state.reshape(STATE_SHAPE), self.slots)

    def store(self, result: InferenceResult, grid: Array, context: Context, model: str) -> None:
        """Store the state that the inference for `request` has led to, if it gives one."""
        if result.state is not None:
            self.state = result.state.flatten()
            self.slots = len(grid)
            self.checksum = _checksum(grid, context, model)


def _checksum(grid: Array, context: Context, model: str) -> int:
    # NaNs differ in their bits, so gaps are given one value.
    return zlib.crc32(np.where(np.isnan(grid), -999, grid).tobytes(), zlib.crc32(repr((context, model)).encode()))


def forecast_fields(
    result: InferenceResult, series: CleanedSeries, has_outlook: bool, by_hand: bool, style: Style
) -> dict[str, Any]:
    """Return a `Forecast`'s own fields, rounded, and None where there is no basis for them."""
    ph = _quantile_series(result.ph, 3) if series.latest(PH, PH_VALID_H) is not None else None
    if series.plato is None:
        return {"plato": None, "ph": ph, "finish_hours": None, "final_plato": None}
    finish_hours = _finish_hours(result, series)
    median = result.plato[: RATE_STEPS + 1, 1].tolist()
    fields = {
        "plato": _quantile_series(result.plato, 3),
        "ph": ph,
        "finish_hours": _interval(np.array(finish_hours), 1),
        "final_plato": _interval(result.final_plato, 2),
        "outlook": _quantile_series(_until_settled(result.outlook, finish_hours[2] - series.hours), 2)
        if has_outlook
        else None,
        "rate_plato_per_day": round(max(median[0] - median[RATE_STEPS], 0) * 24 / (RATE_STEPS * SLOT_H), 1),
    }
    if series.og_plato is not None and (series.stated_og_plato or series.og_plato >= style.lightest_og_plato):
        # A sensor's gravity now is the forecast's first two steps, extended back by one.
        plato = min(series.plato if by_hand else 2 * median[0] - median[1], series.og_plato)
        fields["attenuation_percent"] = round(100 * (1 - plato / series.og_plato), 1)
        fields["abv_percent"] = round(abv_percent(series.og_plato, plato), 1)
    return fields


def allow_for_hop_creep(result: InferenceResult, since_h: float) -> InferenceResult:
    """Widen a forecast towards lower gravities and a later finish, `since_h` after a dry hop.

    Hop enzymes can free another 1.5 °P over two weeks, which no reading shows at first.
    """
    share_left = 1 - since_h / HOP_CREEP_H
    if share_left <= 0:
        return result
    plato = result.plato.copy()
    outlook = result.outlook.copy()
    final_plato = result.final_plato.copy()
    for quantiles, step_h in ((plato, SLOT_H), (outlook, 24)):
        ahead_h = step_h * np.arange(1, len(quantiles) + 1)
        quantiles[:, 0] -= HOP_CREEP_PLATO * np.minimum(ahead_h / HOP_CREEP_H, share_left)
    final_plato[0] -= HOP_CREEP_PLATO * share_left
    finish = np.maximum(result.finish, [-np.inf, -np.inf, np.log1p(share_left * HOP_CREEP_H / FINISH_SCALE_H)])
    return result._replace(plato=plato, outlook=outlook, final_plato=final_plato, finish=finish)


def _until_settled(outlook: Array, latest_finish_h: float) -> Array:
    is_falling = (-np.diff(outlook[:, 1:], axis=0) > SETTLED_PLATO_PER_DAY).any(axis=1)
    days = max(np.flatnonzero(is_falling).max(initial=0) + 2, np.ceil(latest_finish_h / 24), MIN_OUTLOOK_DAYS)
    return outlook[: int(days)]


def _finish_hours(result: InferenceResult, series: CleanedSeries) -> list[float]:
    """Return the three quantiles of the batch hour at which gravity finishes, or at which the readings say it did."""
    finish_hours = []
    for finish, final_plato in zip(result.finish.tolist(), reversed(result.final_plato.tolist()), strict=True):
        left_h, line_plato = FINISH_SCALE_H * math.expm1(max(finish, 0)), final_plato + FINISH_WITHIN_PLATO
        is_done = left_h < NEARLY_DONE_H and line_plato >= (series.plato or 0)
        finish_hours.append(series.fell_to_h(line_plato) if is_done else series.hours + left_h)
    return sorted(finish_hours)


def _quantile_series(quantiles: Array, digits: int) -> QuantileSeries:
    low, median, high = quantiles.T.round(digits).tolist()
    return QuantileSeries(low=low, median=median, high=high)


def _interval(quantiles: Array, digits: int) -> Interval:
    low, median, high = quantiles.round(digits).tolist()
    return Interval(low=low, median=median, high=high)
