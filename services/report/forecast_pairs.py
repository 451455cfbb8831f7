"""Pairs each forecast with what then happened, and with what simple baselines would have predicted."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import linear_regression
from typing import Literal

import numpy as np

from fermtwin.services.presentation.chart import forecast_fan
from fermtwin.services.report.records import BatchRecord, Series
from fermtwin.twin.series.grid import SLOT_H, slot_of

Quantity = Literal["plato", "ph"]

QUANTITIES: tuple[Quantity, ...] = ("plato", "ph")

FIRST_H = 6.0  # Earlier forecasts are not scored, since the trend baseline needs this much past.
FRESH_H = 1.0  # A forecast is scored only if it had a reading this recent.
TRUTH_WITHIN_H = 0.5  # The truth is the median of the readings this near to the hour that was forecast.
TREND_OVER_H = 6.0  # The trend baseline fits its slope to this much past.
TREND_FADES_H = 24.0  # That slope decays with this time constant.

# These find the flat tail after a ferment, which is not scored because it flatters any forecast.
SMOOTHED_OVER_H = 6.0
TOP_WITHIN_H = 24  # The fall starts at the highest value of the log's first day.
END_OVER_H = 12  # It ends at the median of the log's last hours.
DONE_FRACTION = 0.97
TAIL_H = 24.0  # This much of the tail still counts.
ALL_TAIL_BELOW_PLATO = 4.0  # A log that begins below this is all tail.


@dataclass(frozen=True)
class ForecastPair:
    """A forecast for one hour, what was then measured, and the baselines' predictions."""

    hours: float  # The hour that the forecast was for.
    truth: float
    low: float
    median: float
    high: float
    last_value: float
    damped_trend: float | None = None


def sensor_pairs(
    record: BatchRecord, quantity: Quantity, horizons_h: tuple[float, ...]
) -> dict[float, list[ForecastPair]]:
    """Pair a sensor's forecasts with its later readings, at each horizon."""
    pairs: dict[float, list[ForecastPair]] = {horizon_h: [] for horizon_h in horizons_h}
    if record.by_hand:
        return pairs
    series = record.series[quantity]
    until_h = _scored_until_h(record)
    level = cache(series.level)  # Forecasts that follow each other ask for the same half hours.
    for forecast in record.forecasts:
        fan, now_h = getattr(forecast, quantity), forecast.hours
        if fan is None or not FIRST_H <= now_h <= until_h or level(now_h - FRESH_H, now_h) is None:
            continue
        last_value = series.latest(now_h, SLOT_H)
        slope_per_h = _slope_per_h(level, now_h)
        assert last_value is not None
        for horizon_h in horizons_h:
            # At the shortest horizon the window narrows, so that it holds nothing that the forecast had seen.
            within_h = min(TRUTH_WITHIN_H, horizon_h / 2)
            at_h = now_h + horizon_h
            if (truth := level(at_h - within_h, at_h + within_h)) is not None:
                step = slot_of(horizon_h)
                trend = last_value - slope_per_h * TREND_FADES_H * math.expm1(-horizon_h / TREND_FADES_H)
                pair = ForecastPair(at_h, truth, fan.low[step], fan.median[step], fan.high[step], last_value, trend)
                pairs[horizon_h].append(pair)
    return pairs


def outlook_pairs(record: BatchRecord) -> list[ForecastPair]:
    """Pair each of a hand-sampled batch's outlooks with the next sample. Past its last day an outlook stays level."""
    if not record.by_hand:
        return []
    series = record.series["plato"]
    until_h = _scored_until_h(record)
    pairs = []
    for forecast in record.forecasts:
        at_h = series.next_h(forecast.hours)
        last_value = series.latest(forecast.hours, SLOT_H)
        if forecast.outlook is None or at_h is None or last_value is None or forecast.hours > until_h:
            continue
        truth = series.level(forecast.hours, at_h + TRUTH_WITHIN_H)
        assert truth is not None
        ahead_h, *quantiles = np.array(forecast_fan(0, forecast.plato, forecast.outlook))
        low, median, high = (float(np.interp(at_h - forecast.hours, ahead_h, quantile)) for quantile in quantiles)
        pairs.append(ForecastPair(at_h, truth, low, median, high, last_value))
    return pairs


def _slope_per_h(level: Callable[[float, float], float | None], now_h: float) -> float:
    """Return the recent trend, fitted to half-hour medians so that a fast sensor's spikes do not tilt it."""
    ends_h = [now_h - SLOT_H * back for back in range(round(TREND_OVER_H / SLOT_H))]
    levels = {end_h: value for end_h in ends_h if (value := level(end_h - SLOT_H, end_h)) is not None}
    return linear_regression(list(levels), list(levels.values())).slope if len(levels) > 2 else 0.0


def _scored_until_h(record: BatchRecord) -> float:
    """Return the hour at which scoring stops: a day after nearly all of the fall in gravity or, lacking that, pH."""
    quantity = "plato" if record.series["plato"].hours else "ph"
    series = record.series[quantity]
    half_h = SMOOTHED_OVER_H / 2
    hours = sorted({float(round(at_h)) for at_h in series.hours})
    levels = [series.level(at_h - half_h, at_h + half_h) for at_h in hours]
    smooth = Series(hours, [level for level in levels if level is not None])
    if (end := smooth.latest(math.inf, END_OVER_H)) is None:
        return -math.inf
    top = max(smooth.between(-math.inf, hours[0] + TOP_WITHIN_H).values)
    if quantity == "plato" and top < ALL_TAIL_BELOW_PLATO:
        return -math.inf
    done = top - DONE_FRACTION * (top - end)
    # The search starts at the top, since a sensor may read low while the tank fills.
    falling = range(smooth.values.index(top), len(hours))
    return next((hours[index] for index in falling if smooth.values[index] <= done), hours[-1]) + TAIL_H
