"""A temperature plan: setpoints over the coming hours, and when the batch would finish under them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fermtwin.control.estimation.kinetics import Kinetics
from fermtwin.control.planning.mpc import TANK_LAG_H
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.schema.outputs import PlanPoint

PROPOSAL_AHEAD_H = 1.0  # the proposed setpoint is the plan's value this far ahead
FARTHEST_H = 2_000.0  # no finish is looked for beyond this
HOLD_H = 12  # how long a plain ramp's plan goes on after it has arrived
TIME_RESOLUTION_H = 0.1  # of published points, so a corner nearer than this to another point is left out
ROUNDING_ERROR_C = 1e-6


@dataclass(frozen=True)
class Plan:
    """Setpoints joined by straight lines. The first point is now."""

    ahead_h: Array
    setpoint_c: Array

    @classmethod
    def towards(cls, from_c: float, to_c: float, ramp_c_per_h: float) -> Self:
        """Return a plan that ramps to one temperature and holds it."""
        ramp_h = max(abs(to_c - from_c) / ramp_c_per_h, PROPOSAL_AHEAD_H)
        return cls(np.array([0, ramp_h, ramp_h + HOLD_H]), np.array([from_c, to_c, to_c]))

    @classmethod
    def through(cls, from_c: float, hours: Array, targets_c: Array, ramps_c_per_h: Array) -> Self:
        """Return a plan that ramps to each target in turn, and holds it for the rest of its hours."""
        points = [(0.0, from_c)]
        for span_h, target_c, ramp in zip(hours.tolist(), targets_c.tolist(), ramps_c_per_h.tolist(), strict=True):
            start_h, start_c = points[-1]
            to_c = min(max(target_c, start_c - ramp * span_h), start_c + ramp * span_h)
            ramp_h = abs(to_c - start_c) / ramp
            if TIME_RESOLUTION_H < ramp_h < span_h - TIME_RESOLUTION_H:
                points.append((start_h + ramp_h, to_c))
            points.append((start_h + span_h, to_c))
        return cls(*np.array(points).T)

    def at(self, ahead_h: Array | float) -> Array:
        """Return the setpoint at some hours from now."""
        return np.asarray(np.interp(ahead_h, self.ahead_h, self.setpoint_c))

    def points(self, hours: float, limits_c: tuple[float, float], ramp_c_per_h: float) -> list[PlanPoint]:
        """Return the plan as it is published at batch hour `hours`: rounded, and still inside the limits and the ramp.

        A start outside the limits only moves towards them.
        """
        points = []
        last_h, last_c = 0.0, float(self.setpoint_c[0])
        corners_h = sorted(set(np.maximum(self.ahead_h.round(1), PROPOSAL_AHEAD_H).tolist()))
        for ahead_h, planned_c in zip(corners_h, self.at(np.array(corners_h)).tolist(), strict=True):
            reach_c = math.floor(1000 * ramp_c_per_h * (ahead_h - last_h) + ROUNDING_ERROR_C) / 1000
            wanted_c = min(max(round(planned_c, 2), limits_c[0]), limits_c[1])
            setpoint_c = min(max(wanted_c, round(last_c - reach_c, 6)), round(last_c + reach_c, 6))
            if abs(setpoint_c - wanted_c) < ROUNDING_ERROR_C:
                setpoint_c = wanted_c
            points.append(PlanPoint(hours=round(hours + ahead_h, 1), setpoint_c=setpoint_c))
            last_h, last_c = ahead_h, setpoint_c
        return points

    def thermal_time_h(self, kinetics: Kinetics, temp_c: float, ahead_h: Array) -> Array:
        """Return the thermal time gained by each of some evenly spaced hours, which start one step from now."""
        step_h = ahead_h[0]
        tank_c = self.at(ahead_h - step_h / 2) + (temp_c - self.setpoint_c[0]) * np.exp(-ahead_h / TANK_LAG_H)
        return step_h * np.cumsum(kinetics.rate_factor(tank_c))

    def finish_h(self, kinetics: Kinetics, temp_c: float) -> float:
        """Return the hours from now until gravity finishes under this plan."""
        ahead_h = np.arange(0.0, FARTHEST_H)
        thermal_time_h = np.append(0, self.thermal_time_h(kinetics, temp_c, ahead_h[1:]))
        return float(np.interp(kinetics.finish_thermal_time_h, thermal_time_h, ahead_h))
