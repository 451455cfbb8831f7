"""Shares a chiller's capacity: decides which tanks to move, and what temperatures to ask of them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from fermtwin.control.cooling.heat import Demand, Run, run_thermostats
from fermtwin.control.cooling.horizon import Horizon
from fermtwin.control.cooling.mpc import Shared, Supply, share
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.schema.events import ChillerSet

ALLOCATION_STANDS = timedelta(hours=4)  # A tank goes on by itself once its allocation is this old.
ALLOCATED_H = 24.0  # An allocation shows the plan this far ahead.
CAPACITY_SHARE = 0.93  # The plan uses this share of the capacity, since tanks draw more than forecast half the time.
LATER_CAPACITY_SHARE = 0.75  # It counts on only this share of later hours, for batches that nobody has booked,
LATER_FROM_H = 24.0  # from this far ahead. So it cools while it can, and not at the last moment.
CAUTION_SIGMAS = 1.0  # It plans for a pace that is this many standard deviations above each batch's forecast.
LEAST_COMMANDED_C = 0.15  # A commanded tank gets an allocation if the plan moves it this far while that stands.
LEAST_ADVISED_C = 0.5  # People are asked for no smaller a change than this.
KEEPS_LIMITS_WITHIN_C = 0.5  # A plan's limits lie inside the recipe's by more than this.


class Sharing(NamedTuple):
    """What the plan asks of each tank that it moves, by position, and the load that commands alone leave."""

    temps_c: dict[int, Array]
    load_kw: Array
    keeps_limits: bool


def share_chiller(
    chiller: ChillerSet, horizon: Horizon, tanks: Demand, own: Run, roles: Sequence[str], median_kw: Array
) -> Sharing:
    """Move the commanded tanks to fit the others' load. If that is not enough, find what to ask of the advised.

    Where fermentation alone may need all the capacity, setpoints are planned for batches that go faster than forecast,
    since heat that comes early cannot be planned around afterwards. A crash can wait, so it needs no such care. Whether
    people are needed is judged by the forecast itself, whose `median_kw` may lie above the load of `own`.
    """
    prices = horizon.relative_prices(chiller)
    shares = np.interp(horizon.edges_h[:-1], [0, LATER_FROM_H], [CAPACITY_SHARE, LATER_CAPACITY_SHARE])
    usable_kw = shares * chiller.capacity_kw
    is_commanded, is_advised = np.array(roles) == "commanded", np.array(roles) == "advised"
    fast = tanks.faster(CAUTION_SIGMAS)
    fast_own = run_thermostats(fast, fast.wanted_c, horizon.edges_h, chiller.room_c)
    fermenting_kw = fast_own.load_kw(fast, horizon.steps_h) * ~tanks.is_crashing[:, 1:]
    if (fermenting_kw.sum(axis=0) <= usable_kw).all():
        fast, fast_own = tanks, own

    own_kw = own.load_kw(tanks, horizon.steps_h)
    unexplained_kw = np.maximum(median_kw - own_kw.sum(axis=0), 0)

    def solved(stack: Demand, run: Run, is_moved: np.ndarray, relative_price: Array) -> Shared | None:
        """Plan some of the tanks, and return that plan with the others' load added to its own."""
        others_kw = run.load_kw(stack, horizon.steps_h)[~is_moved].sum(axis=0)
        supply = Supply(horizon.edges_h, np.maximum(usable_kw - others_kw, 0), relative_price, chiller.room_c)
        shared = share(stack.only(is_moved), Run(*(part[is_moved] for part in run)), supply) if is_moved.any() else None
        if stack is tanks:
            others_kw += unexplained_kw * others_kw / np.maximum(own_kw.sum(axis=0), 1e-9)
        return shared and shared._replace(load_kw=shared.load_kw + others_kw)

    def keeps_limits(plan: Shared) -> bool:
        return bool(plan.load_kw.max() <= chiller.capacity_kw and plan.excess_c <= KEEPS_LIMITS_WITHIN_C)

    alone = plan = Shared(own.temp_c, median_kw, 0.0)
    temps_c = {}
    may_be_short = (fast_own.load_kw(fast, horizon.steps_h).sum(axis=0) > usable_kw).any()
    if (may_be_short or prices.any()) and (cautious := solved(fast, fast_own, is_commanded, prices)):
        temps_c = _moved(is_commanded, cautious, tanks, fast_own, horizon, LEAST_COMMANDED_C)
        if fast is tanks or keeps_limits(cautious):
            plan = cautious
        elif not keeps_limits(alone):
            plan = solved(tanks, own, is_commanded, prices) or alone
    is_moved = is_commanded | is_advised
    if not keeps_limits(plan) and is_advised.any() and (shared := solved(fast, fast_own, is_moved, 0 * prices)):
        asked_c = _moved(is_moved, shared, tanks, fast_own, horizon, LEAST_ADVISED_C)
        temps_c |= {index: temp_c for index, temp_c in asked_c.items() if is_advised[index]}
    return Sharing(temps_c, plan.load_kw, keeps_limits(plan))


def _moved(
    is_moved: np.ndarray, shared: Shared, tanks: Demand, own: Run, horizon: Horizon, least_c: float
) -> dict[int, Array]:
    """Return the setpoints of each tank that a plan soon takes from its own course, up to any crash yet to begin."""
    is_soon = horizon.edges_h <= ALLOCATION_STANDS / timedelta(hours=1)
    temps_c = {}
    for index, temp_c in zip(np.flatnonzero(is_moved).tolist(), shared.temp_c, strict=True):
        if np.abs(temp_c - own.temp_c[index])[is_soon].max() < least_c:
            continue
        is_crashing, low_c, high_c = tanks.is_crashing[index], tanks.low_c[index], tanks.high_c[index]
        if is_crashing[0]:  # A crash may wait, but is never warmed again.
            high_c = np.maximum(high_c, tanks.wanted_c[index, 0])
        is_shown = (horizon.edges_h <= ALLOCATED_H) & (is_crashing == is_crashing[0])
        temps_c[index] = np.clip(temp_c, low_c, high_c)[is_shown]
    return temps_c
