"""Tells from its tanks' temperatures that a chiller has failed."""

from collections.abc import Sequence

from fermtwin.control.cooling.demands import TankDemand
from fermtwin.control.cooling.heat import COURSE_STEP_H, HEAT_C_PER_PLATO
from fermtwin.twin.schema.cooling import MAX_NAMED_TANKS
from fermtwin.twin.schema.events import ChillerSet

FAILED_TANKS = 2  # A chiller seems to have failed if this many tanks are warming,
FAILED_ABOVE_C = 0.8  # this far above their setpoints,
FAILED_SHARE = 0.4  # and all its tanks get less than this share of the cooling that they need and it should have.


def warming_for_want_of_cooling(
    demands: Sequence[TankDemand], chiller: ChillerSet, failed_before: list[str]
) -> list[str]:
    """Return the tanks that show the chiller to have failed, if any do. One that is only too small still cools."""
    still_running = [one for one in demands if one.tank_id in failed_before and one.demand.begins_h == 0]
    if still_running and not any(one.recent for one in still_running):
        return [one.tank_id for one in still_running]  # Silence, as in a power cut, does not show that it is mended.
    needed_kw = drawn_kw = 0.0
    warming = []
    for one in demands:
        demand, moved = one.demand, one.recent
        if moved is None or moved.above_setpoint_c < -FAILED_ABOVE_C:
            continue
        gain_c_per_h = HEAT_C_PER_PLATO * demand.fall_plato[1] / COURSE_STEP_H
        gain_c_per_h += demand.wall_per_h * (chiller.room_c - moved.temp_c)
        needed_kw += demand.kwh_per_c * max(gain_c_per_h, 0)
        drawn_kw += demand.kwh_per_c * (max(gain_c_per_h, 0) - moved.rise_c_per_h)
        if moved.above_setpoint_c > FAILED_ABOVE_C and (moved.rise_c_per_h > 0 or failed_before):
            warming.append(one.tank_id)
    has_failed = len(warming) >= FAILED_TANKS and drawn_kw < FAILED_SHARE * min(needed_kw, chiller.capacity_kw)
    return warming[:MAX_NAMED_TANKS] if has_failed else []
