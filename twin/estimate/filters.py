"""A bank of extended Kalman filters, one along each curve, which follow a batch's gravities.

Each follows three things that wander: the batch's progress in thermal days, the log of its pace against the curve's,
and an offset in °P. A curve's weight is how well it has foretold each gravity.
"""

import math
from typing import NamedTuple

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.curve import Curves
from fermtwin.twin.estimate.draws import FLOAT, NOISE_DEGREES_OF_FREEDOM, PATHS, choose, draws
from fermtwin.twin.estimate.gravities import Gravities
from fermtwin.twin.schema.ranges import OG_RANGE

FIRST_PACE_SPREAD = 0.07
PACE_RETURNS_PER_DAY = 0.15  # to the curve's own
UNSEEN_FALL_SHARE = 0.1  # With no stated original gravity, about this share may have gone before the first one.
AT_THE_PITCH_DAYS = 0.1
LARGEST_LOG_PACE = 2.0
STEP_FROM_SPREADS, STEP_SHARE = 4.0, 0.1


class Wander(NamedTuple):
    """The standard deviations of what changes over one day, and of what no curve can follow in one gravity."""

    progress_days: float
    log_pace: float
    offset_plato: float
    misfit_plato: float

    def pace_after(self, days: float) -> tuple[float, float]:
        """Return the share of a pace's departure that lasts for some days, and the variance that it gains."""
        kept = math.exp(-PACE_RETURNS_PER_DAY * days)
        return kept, self.log_pace**2 * (1 - kept**2) / (2 * PACE_RETURNS_PER_DAY)


# A sensor's errors last for hours, and so look like a ferment that wanders more.
BY_HAND, BY_SENSOR = Wander(0.09, 0.1, 0.05, 0.1), Wander(0.18, 0.2, 0.15, 0.18)
SWAY_PER_NOISE = 3.0  # A noisy float also sways: its offset wanders by this many times its noise in a day.


class States(NamedTuple):
    """One draw for each path, of its curve and of where it stands."""

    curves: Curves
    top_plato: Array
    progress_days: Array
    log_pace: Array
    offset_plato: Array


class FilterBank:
    """The curves, each with its filter's mean and covariance, and the log of its weight."""

    def __init__(self, curves: Array, seen: Gravities) -> None:
        """Follow the curves through all the gravities, to the time of the last."""
        self.wander = BY_HAND
        if not seen.by_hand:
            sways_plato = SWAY_PER_NOISE * float(seen.noise_plato[-1])
            self.wander = BY_SENSOR._replace(offset_plato=max(BY_SENSOR.offset_plato, sways_plato))
        self._curves = Curves(curves.astype(FLOAT))
        self._top_plato = np.full(PATHS, max(seen.og_plato, OG_RANGE[0]), FLOAT)
        self._log_weights = np.zeros(PATHS, FLOAT)
        noise_plato = np.hypot(seen.noise_plato, self.wander.misfit_plato).tolist()
        self._progress, self._pace, self._offset = self._mean = np.zeros((3, PATHS), FLOAT)
        self._covariance = np.zeros((3, 3, PATHS), FLOAT)
        for axis, spread in enumerate((seen.pitch_timing_days, FIRST_PACE_SPREAD, noise_plato[0])):
            self._covariance[axis, axis] = spread**2
        self._begin(seen, noise_plato[0])
        days, thermal_days, plato = seen.days.tolist(), seen.thermal_days.tolist(), seen.plato.tolist()
        for at in range(1, len(days)):
            self.predict(days[at] - days[at - 1], thermal_days[at] - thermal_days[at - 1])
            self.update(plato[at], noise_plato[at], seen.timing_days)

    def predict(self, days: float, thermal_days: float) -> None:
        progress, covariance = thermal_days * np.exp(self._pace), self._covariance
        kept, pace_variance = self.wander.pace_after(days)
        self._progress += progress
        self._pace *= kept
        # This is F P F', by rows and then by columns, where progress gains by the pace and the pace fades.
        covariance[0] += progress * covariance[1]
        covariance[1] *= kept
        covariance[:, 0] += progress * covariance[:, 1]
        covariance[:, 1] *= kept
        covariance[0, 0] += self.wander.progress_days**2 * thermal_days
        covariance[1, 1] += pace_variance
        covariance[2, 2] += self.wander.offset_plato**2 * days

    def update(self, plato: float, noise_plato: float, timing_days: float) -> None:
        expected_plato, slope = self._gravity()
        miss = plato - expected_plato
        noise = noise_plato**2 + (slope * timing_days) ** 2
        with_gravity = self._covariance[0] * slope + self._covariance[2]
        variance = with_gravity[0] * slope + with_gravity[2] + noise
        freedom = NOISE_DEGREES_OF_FREEDOM
        surprise = 1 + miss**2 / variance / freedom
        self._log_weights -= (np.log(variance) + (freedom + 1) * np.log(surprise)) / 2
        # A surprising gravity is taken to be that much noisier.
        doubt = np.maximum(surprise * freedom / (freedom + 1), 1)
        gain = with_gravity / (variance + noise * (doubt - 1))
        self._mean += gain * miss
        np.minimum(np.maximum(self._pace, -LARGEST_LOG_PACE), LARGEST_LOG_PACE, out=self._pace)
        self._covariance -= gain[:, None] * with_gravity
        # It may also be right, as after sugar that nobody logged. If the next agrees with it, that one is believed.
        self._covariance[2, 2] += STEP_SHARE * np.maximum(miss**2 - STEP_FROM_SPREADS**2 * variance, 0)

    def draw_states(self) -> States:
        """Draw the curves again by their weights, and a state from each one's filter."""
        chosen = choose(np.exp(self._log_weights - self._log_weights.max()))
        covariance, states = self._covariance.take(chosen, axis=2), self._mean.take(chosen, axis=1)
        for axis, normal in enumerate(draws().state):  # This is a Cholesky factorisation, one column at a time.
            column = covariance[0] / np.sqrt(np.maximum(covariance[0, 0], 1e-9))
            states[axis:] += column * normal
            covariance = covariance[1:, 1:] - column[1:, None] * column[1:]
        return States(self._curves.chosen(chosen), self._top_plato[chosen], *states)

    def _gravity(self) -> tuple[Array, Array]:
        """Return each curve's gravity, and its slope per thermal day."""
        left, slope = self._curves.left(self._progress)
        fall_plato = self._top_plato * self._curves.attenuation
        return self._top_plato - fall_plato * (1 - left) + self._offset, fall_plato * slope

    def _begin(self, seen: Gravities, noise_plato: float) -> None:
        """Start each curve at the batch's first gravity."""
        first_plato = float(seen.plato[0])
        if seen.is_og_stated and seen.days[0] > AT_THE_PITCH_DAYS:
            self.predict(float(seen.days[0]), float(seen.thermal_days[0]))
            self.update(first_plato, noise_plato, seen.timing_days)
            return
        self._progress += seen.thermal_days[0]
        if seen.days[0] > AT_THE_PITCH_DAYS:
            fallen_share = self._curves.attenuation * (1 - self._curves.left(self._progress)[0])
            stronger = 1 / np.maximum(1 - fallen_share, 0.6)
            self._top_plato *= stronger
            self._log_weights -= ((stronger - 1) / UNSEEN_FALL_SHARE) ** 2 / 2
        self._offset += first_plato - self._gravity()[0]  # At the pitch, that is the instrument's own error.
