"""The page's templates, and the functions that every one of them may call."""

import re
from datetime import timedelta
from pathlib import Path
from typing import get_args

from jinja2 import Environment, FileSystemLoader

from fermtwin.services.presentation import outlook
from fermtwin.services.presentation.attention import most_severe_first
from fermtwin.services.presentation.cooling import describe_chance, describe_chiller, describe_load, prices_text
from fermtwin.services.presentation.descriptions import (
    MODES,
    as_sentence,
    can_be_normal,
    describe_booking,
    describe_finish,
    describe_tank,
    describe_yeast,
)
from fermtwin.services.presentation.diary import diary_lines
from fermtwin.services.presentation.entry_fields import entry_fields
from fermtwin.services.presentation.processes import can_be_logged, describe_task, describe_timing
from fermtwin.services.presentation.sparkline import gravity_sparkline
from fermtwin.twin.alerts.names import headline
from fermtwin.twin.schema.outputs import Stage

_DATE = re.compile(r"\b(\w{3} )?\d\d? [A-Z]\w\w\b(, \d\d:\d\d)?")  # as "Mon 4 May, 09:30"


def _unbroken(text: str) -> str:
    """Keep each date in a sentence on one line."""
    return _DATE.sub(lambda date: date[0].replace(" ", "\N{NO-BREAK SPACE}"), text)


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters["unbroken"] = _unbroken
TEMPLATES.globals |= {
    "as_sentence": as_sentence,
    "headline": headline,
    "most_severe_first": most_severe_first,
    "MODES": MODES,
    "describe_booking": describe_booking,
    "describe_chance": describe_chance,
    "describe_chiller": describe_chiller,
    "describe_load": describe_load,
    "prices_text": prices_text,
    "describe_finish": describe_finish,
    "describe_tank": describe_tank,
    "describe_task": describe_task,
    "describe_timing": describe_timing,
    "can_be_normal": can_be_normal,
    "STAGES": get_args(Stage),
    "can_be_logged": can_be_logged,
    "describe_yeast": describe_yeast,
    "diary_lines": diary_lines,
    "entry_fields": entry_fields,
    "gravity_sparkline": gravity_sparkline,
    "zip": zip,
    "wording": outlook,
    "timedelta": timedelta,
}
