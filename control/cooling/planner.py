"""Plans one chiller: forecasts its load, shares its capacity, and returns the events that say so.

The service writes those events to the log, and a `Cellar` that has every tank applies them itself.
"""

import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from statistics import median

import numpy as np

from fermtwin.control.cellar.tank import Tank
from fermtwin.control.cooling.demands import TankDemand, planned_demands, running_demand, volume_l_of
from fermtwin.control.cooling.failure import warming_for_want_of_cooling
from fermtwin.control.cooling.heat import COURSE_STEP_H, Demand, run_thermostats
from fermtwin.control.cooling.horizon import Horizon
from fermtwin.control.cooling.load import find_shortage, load_percentiles_kw
from fermtwin.control.cooling.response import learnt_wall_per_h, usual_wall_per_h
from fermtwin.control.cooling.sharing import ALLOCATION_STANDS, share_chiller
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.schema.cooling import MAX_NAMED_TANKS, LoadForecast
from fermtwin.twin.schema.events import Allocation, ChillerPlanned, ChillerSet
from fermtwin.twin.schema.outputs import PlanPoint

PLAN_EVERY = timedelta(hours=2)  # A chiller is planned this often, and sooner if one of its tanks changes course.
SHORT_UNTIL_SHARE = 0.85  # A shortage that has been announced stands until the load is under this share of capacity.


def basis_of(chiller: ChillerSet, tank_bases: Mapping[str, str]) -> int:
    """Return a number that changes whenever a chiller must be planned again at once."""
    return zlib.crc32(
        repr((chiller.model_dump_json(), sorted(pair for pair in tank_bases.items() if pair[1]))).encode()
    )


def is_due(last: ChillerPlanned | None, basis: int, now: datetime) -> bool:
    return last is None or last.basis != basis or abs(now - last.time) >= PLAN_EVERY


def plan_chiller(
    chiller: ChillerSet, tanks: Mapping[str, Tank], last: ChillerPlanned | None, basis: int, now: datetime
) -> list[ChillerPlanned | Allocation]:
    """Return a chiller's new plan, and an allocation for each tank that it moves or no longer moves."""
    horizon = Horizon.starting(now)
    volumes_l = {tank_id: volume_l_of(tank, now) for tank_id, tank in tanks.items() if tank.batch}
    known_l = [volume_l for volume_l in volumes_l.values() if volume_l]
    walls_per_h = {name: per_h for name, per_h in (last.wall_per_h if last else {}).items() if name in chiller.tanks}
    demands: list[TankDemand] = []
    for tank_id, tank in tanks.items():
        if tank.batch and known_l:  # A batch with no volume counts as one of the others' size.
            volume_l = volumes_l[tank_id] or median(known_l)
            wall_per_h = walls_per_h.get(tank_id) or usual_wall_per_h(volume_l)
            demands += filter(None, [running_demand(tank, horizon, volume_l, wall_per_h)])
        demands += planned_demands(tank_id, tank, horizon)
    plan = ChillerPlanned(
        time=now,
        chiller_id=chiller.chiller_id,
        basis=basis,
        capacity_kw=chiller.capacity_kw,
        time_zone=chiller.time_zone,
        without_volume=[tank_id for tank_id, volume_l in volumes_l.items() if not volume_l][:MAX_NAMED_TANKS],
        wall_per_h=walls_per_h
        | _learnt_walls(demands, chiller.room_c, min(now - last.time, PLAN_EVERY) if last else None),
    )
    temps_c: dict[str, Array] = {}
    if demands:
        stack = Demand.stack([one.demand for one in demands])
        own = run_thermostats(stack, stack.wanted_c, horizon.edges_h, chiller.room_c)
        warming = warming_for_want_of_cooling(demands, chiller, last.failed_tanks if last else [])
        percentiles_kw = load_percentiles_kw(stack, horizon, chiller.room_c)
        sharing = share_chiller(chiller, horizon, stack, own, [one.role for one in demands], percentiles_kw[1])
        low_kw, median_kw, high_kw, planned_kw = np.array([*percentiles_kw, sharing.load_kw]).round(3).tolist()
        load = LoadForecast(
            times=horizon.times, low_kw=low_kw, median_kw=median_kw, high_kw=high_kw, planned_kw=planned_kw
        )
        short_kw = chiller.capacity_kw * (SHORT_UNTIL_SHARE if last and last.shortage else 1)
        shortage = find_shortage(short_kw, load, demands, own.load_kw(stack, horizon.steps_h), sharing.keeps_limits)
        plan = plan.model_copy(update={"load": load, "shortage": shortage, "failed_tanks": warming})
        if not warming:  # Otherwise every valve should stay open for whatever cooling there is.
            temps_c = {demands[index].tank_id: temp_c for index, temp_c in sharing.temps_c.items()}
    allocations = [
        _allocation(tank, plan, horizon, temps_c.get(tank_id), bool(chiller.prices))
        for tank_id, tank in tanks.items()
        if tank.batch and (tank_id in temps_c or tank.supervisor.allocated)
    ]
    return [*allocations, plan]


def _allocation(
    tank: Tank, plan: ChillerPlanned, horizon: Horizon, temp_c: Array | None, has_prices: bool
) -> Allocation:
    twin = tank.batch
    assert twin is not None
    hours = twin.hours_at(horizon.now) + horizon.edges_h
    pairs = [] if temp_c is None else zip(hours[1:].round(2).tolist(), temp_c[1:].round(2).tolist(), strict=False)
    return Allocation(
        tank_id=twin.started.tank_id,
        time=plan.time,
        chiller_id=plan.chiller_id,
        basis=tank.supervisor.allocation_basis(twin),
        plan=[PlanPoint(hours=at_h, setpoint_c=setpoint_c) for at_h, setpoint_c in pairs],
        until=plan.time + ALLOCATION_STANDS,
        is_for_price=has_prices and plan.shortage is None,
    )


def _learnt_walls(demands: Sequence[TankDemand], room_c: float, since_last: timedelta | None) -> dict[str, float]:
    """Return the walls' rate of each tank whose latest hours have changed it."""
    learnt = {}
    for one in demands:
        if one.recent and not one.can_heat and since_last and since_last > timedelta(0):
            known_per_h, plato_per_h = one.demand.wall_per_h, one.demand.fall_plato[1] / COURSE_STEP_H
            per_h = learnt_wall_per_h(known_per_h, one.recent, plato_per_h, room_c, since_last / timedelta(hours=1))
            if per_h != known_per_h:
                learnt[one.tank_id] = round(per_h, 5)
    return learnt
