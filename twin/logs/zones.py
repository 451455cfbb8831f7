"""Turns one logger's local times into UTC, keeping apart the hour that the clocks repeat in autumn."""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

_HOUR = timedelta(hours=1)
_SUNDAY = 6
_AUTUMN_MONTHS = (3, 4, 10, 11)  # of either hemisphere


def to_utc(moments: list[datetime], zone: ZoneInfo) -> list[datetime]:
    """`moments` are in the order they were logged, as far as the file shows it."""
    if zone.key.endswith("UTC"):
        moments = _unfold(moments)
    local = [moment if moment.tzinfo else moment.replace(tzinfo=zone) for moment in moments]
    repeated: dict[date, list[int]] = defaultdict(list)
    for at, moment in enumerate(local):
        if moment.replace(fold=1).timestamp() > moment.timestamp():
            repeated[moment.date()].append(at)
    for night in repeated.values():
        for at in _second_pass([local[at] for at in night]):
            local[night[at]] = local[night[at]].replace(fold=1)
    return [moment.astimezone(UTC) for moment in local]


def _second_pass(walls: list[datetime]) -> list[int]:
    """Those after the clock steps back or, in rows that were sorted or shuffled, those seen before."""
    steps_back = [at for at in range(1, len(walls)) if walls[at] < walls[at - 1]]
    if len(steps_back) == 1:
        return list(range(steps_back[0], len(walls)))
    first = {wall: at for at, wall in reversed(list(enumerate(walls)))}
    return [at for at, wall in enumerate(walls) if first[wall] != at]


def _unfold(walls: list[datetime]) -> list[datetime]:
    """With no zone to ask, an orderly log that steps back early on an autumn Sunday has changed its clock."""
    if any(wall.tzinfo for wall in walls):
        return walls
    steps = [later - earlier for earlier, later in pairwise(walls)]
    # An hourly logger does not step back, but writes one time twice.
    back = [at for at, step in enumerate(steps) if step < timedelta() or (not step and steps[at - 1] == _HOUR)]
    if len(back) != 1 or steps[back[0]] < -_HOUR:
        return walls
    change = back[0] + 1
    wall = walls[change]
    if wall.weekday() != _SUNDAY or wall.hour > 3 or wall.month not in _AUTUMN_MONTHS:
        return walls
    return walls[:change] + [wall + _HOUR for wall in walls[change:]]
