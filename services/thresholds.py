"""Writes the manual's table of thresholds from the code: python -m fermtwin.services.thresholds > docs/thresholds.md

A threshold is a constant on a line of its own, in one of the modules below, with a comment after it that says what
it does.
"""

import inspect
import re
from datetime import timedelta
from importlib import import_module

SECTIONS = {
    "What is expected of a batch": ["twin.profiles.expectations", "twin.alerts.residual_sugar"],
    "Terms that the rules share": ["twin.alerts.observation", "twin.alerts.limits", "twin.batch.judgement"],
    "Stages": ["twin.alerts.stages"],
    "`late_start`, `sluggish` and `stuck`": ["twin.alerts.rules.stall", "twin.estimate.pace"],
    "`finished`": ["twin.alerts.rules.finish"],
    "`gravity_step`": ["twin.alerts.rules.gravity_step", "twin.alerts.gravity_rise"],
    "`off_reference`": ["twin.alerts.rules.reference"],
    "`temperature_high` and `temperature_low`": ["twin.alerts.rules.temperature", "twin.alerts.rules.setpoint"],
    "`ph_abnormal`": ["twin.alerts.rules.ph"],
    "`low_nitrogen`": ["twin.alerts.rules.lab"],
    "`sensor_silent` and `sample_due`": ["twin.alerts.rules.silence", "twin.alerts.sampling"],
    "`sensor_fault` and `unit_mismatch`": ["twin.alerts.rules.sensors", "twin.series.validation"],
    "`low_battery`": ["twin.alerts.battery"],
    "Advice": ["control.planning.advisor", "control.planning.envelope", "control.planning.washback"],
    "Commands": [
        f"control.supervision.{name}"
        for name in ("supervisor", "evidence", "unsampled", "guard", "plant_reports", "crash")
    ],
}
_INTRODUCTION = """# Thresholds

These are the numbers behind the [alerts](alerts.md) and the [controller](control.md). They are constants, not
settings. Each name ends in its unit: `_H` is hours, `_C` is °C and `_PLATO` is °P. This page is made from the code by
`python -m fermtwin.services.thresholds`.
"""
_THRESHOLD = re.compile(r"^([A-Z][A-Z0-9_]*) = .*?  # (.*)$", re.MULTILINE)


def thresholds_page() -> str:
    parts = [_INTRODUCTION]
    for title, modules in SECTIONS.items():
        parts += [f"## {title}\n", *map(_table, modules)]
    return "\n".join(parts)


def _table(name: str) -> str:
    module = import_module(f"fermtwin.{name}")
    lines = [f"| In `{name.replace('.', '/')}.py` | Value | Meaning |", "|---|---|---|"]
    for constant, meaning in _THRESHOLD.findall(inspect.getsource(module)):
        lines.append(f"| `{constant}` | {_shown(getattr(module, constant))} | {meaning} |")
    return "\n".join(lines) + "\n"


def _shown(value: float | timedelta) -> str:
    if isinstance(value, timedelta):
        return f"{value / timedelta(minutes=1):g} min"
    return f"{value:g}"


if __name__ == "__main__":
    print(thresholds_page(), end="")
