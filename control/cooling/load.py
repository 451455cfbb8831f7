"""Forecasts the load that a chiller's tanks would draw if each went on by itself, and finds any shortage in it."""

from collections.abc import Sequence

import numpy as np

from fermtwin.control.cooling.demands import TankDemand
from fermtwin.control.cooling.heat import Demand, run_thermostats
from fermtwin.control.cooling.horizon import Horizon
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.schema.cooling import MAX_NAMED_TANKS, LoadForecast, Shortage

FUTURES = 60  # The load's interval comes from this many draws of each batch's pace and each tank's walls.
WALL_SPREAD, SHARED_SPREAD = 0.5, 0.1  # standard deviations of the logs of one tank's walls, and of all the load
CRASH_DELAY_H = 48.0  # The interval allows for crashes that are begun this much later than due, on average.


def load_percentiles_kw(tanks: Demand, horizon: Horizon, room_c: float) -> tuple[Array, Array, Array]:
    """Forecast the load of tanks that each go on by themselves, by drawing their paces and their walls.

    The median has each crash begin when it is due. The interval also allows for people who begin it later.
    """
    rng = np.random.default_rng(0)
    errors = rng.standard_normal((3, FUTURES // 2, len(tanks.kwh_per_c)))
    pace_errors, wall_errors, shared_errors = np.concatenate([errors, -errors], axis=1)
    pace, wall_factor = np.exp(tanks.pace_spread * pace_errors), np.exp(WALL_SPREAD * wall_errors)

    def percentiles_kw(setpoint_c: Array) -> Array:
        futures = run_thermostats(tanks, setpoint_c, horizon.edges_h, room_c, pace, wall_factor)
        load_kw = futures.load_kw(tanks, horizon.steps_h).sum(axis=1) * np.exp(SHARED_SPREAD * shared_errors[:, :1])
        return np.asarray(np.quantile(load_kw, (0.05, 0.5, 0.95), axis=0))

    on_time_kw = percentiles_kw(tanks.wanted_c)
    yet_to_crash = np.flatnonzero(tanks.is_crashing[:, -1] & ~tanks.is_crashing[:, 0])
    if not len(yet_to_crash):
        return on_time_kw[0], on_time_kw[1], on_time_kw[2]

    late_c = np.tile(tanks.wanted_c, (FUTURES, 1, 1))
    for row in yet_to_crash:
        late_h = horizon.edges_h - rng.exponential(CRASH_DELAY_H, (FUTURES, 1))
        late_c[:, row] = np.interp(late_h, horizon.edges_h, tanks.wanted_c[row])
    late_kw = percentiles_kw(late_c)
    return np.minimum(on_time_kw[0], late_kw[0]), on_time_kw[1], np.maximum(on_time_kw[2], late_kw[2])


def find_shortage(
    short_kw: float, load: LoadForecast, demands: Sequence[TankDemand], own_kw: Array, keeps_limits: bool
) -> Shortage | None:
    """Return when the median load passes `short_kw`, and which tanks draw the most then."""
    steps = np.flatnonzero(np.array(load.median_kw) > short_kw)
    if not len(steps):
        return None
    largest_first = [demands[index].tank_id for index in np.argsort(-own_kw[:, steps].sum(axis=1), kind="stable")]
    drawing = {one.tank_id for one, kw in zip(demands, own_kw[:, steps], strict=True) if kw.any()}
    return Shortage(
        since=load.times[steps[0]],
        until=load.times[steps[-1] + 1],
        peak_kw=max(load.median_kw),
        tanks=[tank_id for tank_id in dict.fromkeys(largest_first) if tank_id in drawing][:MAX_NAMED_TANKS],
        is_planned_around=keeps_limits,
    )
