"""A vessel with no cooling has one choice: the temperature to fill at."""

from datetime import timedelta

from fermtwin.twin.alerts.evidence import Evidence
from fermtwin.twin.alerts.temperature import UNCOOLED_C_PER_PLATO, fermentable_plato, uncooled_peak_c
from fermtwin.twin.batch_twin import BatchTwin
from fermtwin.twin.grid import TEMP
from fermtwin.twin.outputs import PlanPoint, Proposal

MARGIN_C = 2.0


def washback_advice(twin: BatchTwin, seen: Evidence) -> Proposal:
    say, og_plato, (low_c, high_c) = seen.say, seen.progress.og_plato or 0, seen.expected.limits_c
    rise_c, now_c = UNCOOLED_C_PER_PLATO * fermentable_plato(seen), seen.progress.latest(TEMP, 2) or 0
    start_c, peak_c = round(max(high_c - MARGIN_C - rise_c, low_c), 1), uncooled_peak_c(seen, now_c)
    text = (
        f"Fill at {say.temp(start_c)}: with no cooling, wort of {say.gravity(og_plato)} then peaks near "
        f"{say.temp(start_c + rise_c)}. This batch is at {say.temp(now_c)}, and should peak near {say.temp(peak_c)}."
    )
    header = twin.header(seen.hours, "proposal")
    return Proposal(
        **header,
        setpoint_c=start_c,
        from_c=round(now_c, 2),
        plan=[PlanPoint(hours=seen.hours, setpoint_c=start_c)],
        reason=text,
        status="rule",
        expires_at=header["time"] + timedelta(hours=12),
    )
