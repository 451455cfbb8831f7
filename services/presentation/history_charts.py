"""The charts that set batches beside each other: an overlay of their curves, and a brand's figures over time."""

import html
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from fermtwin.services.archive.curves import MOST_CURVE_POINTS, with_whole_curves
from fermtwin.services.archive.figures import FIRST_WITHIN_H
from fermtwin.services.archive.summary import ArchivedBatch
from fermtwin.services.presentation import chart
from fermtwin.services.presentation.chart import Json, Panel, Scale, Values
from fermtwin.services.presentation.chart_scales import DAYS_TITLE, DayAxis
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.series.grid import PLATO, TEMP

_COLOURS = (chart.BLUE, chart.ORANGE, chart.GREEN, chart.PURPLE, chart.BLACK)
_LINES = [{"color": colour, "dash": dash, "width": 2} for dash in ("solid", "dot") for colour in _COLOURS]
MOST_OVERLAID = len(_LINES)  # More could not be told apart.
MOST_MARKED_POINTS = 40  # A curve with no more points than this is of samples, and each gets a dot.
LONGEST_NAME = 24  # characters, in a legend or a label
TREND_BATCHES = 5  # A brand's trend is the median of each batch and its neighbours, this many in all.


def overlay_figure(records: Sequence[BatchRecord], display: DisplayUnits) -> Json:
    """Return some batches' gravity and temperature by the days from each one's pitch."""
    scales = chart.scales(display)
    panels = {PLATO: Panel(scales["plato"], DayAxis(), 320), TEMP: Panel(scales["temp_c"], DayAxis(), 150)}
    for record, name, line in zip(records, _legend_names(records), _LINES, strict=False):
        series = with_whole_curves(record).series()
        for channel, panel in panels.items():
            hours, values = series.thinned(channel, MOST_CURVE_POINTS)
            if channel == PLATO and record.started.og_plato and hours and hours[0] > FIRST_WITHIN_H:
                hours, values = [0, *hours], [record.started.og_plato, *values]
            mode = "lines" if len(hours) > MOST_MARKED_POINTS else "lines+markers"
            panel.add_line(name, hours, values, str(line["color"]), mode=mode, line=line, marker={"size": 5})
    return _figure(list(panels.values()), DAYS_TITLE)


@dataclass
class _PitchAxis:
    """A time axis of dates, on which an "hour" counts from 1970. Each point brings its own label."""

    hover: str = "%{text}"

    def position(self, hours: float) -> float:
        return round(hours * 3_600_000)  # Plotly takes a date as milliseconds.

    def hover_data(self, hours: Values) -> Json:
        return {}


def brand_figure(batches: Sequence[ArchivedBatch], display: DisplayUnits) -> Json:
    """Return the final gravity, the lag and the days in the tank of some batches, by the date of each one's pitch."""
    gravity = chart.scales(display)["plato"]
    scales = {
        "final_plato": replace(gravity, title=f"Final gravity ({display.gravity_label})"),
        "lag_h": Scale("Lag (h)", float, decimals=0),
        "days_in_tank": Scale("Days in the tank", float, decimals=1),
    }
    panels = []
    for field, scale in scales.items():
        shown = sorted((one for one in batches if getattr(one, field) is not None), key=lambda one: one.pitched)
        hours = [_local_hours(one, display) for one in shown]
        values = [getattr(one, field) for one in shown]
        labels = [f"{_plain(one.batch_id)} in {_plain(one.tank_ids[0])}" for one in shown]
        panel = Panel(scale, _PitchAxis(), 130)
        if len(shown) >= TREND_BATCHES:
            panel.add_line("Trend", hours, _running_medians(values), chart.ORANGE, hoverinfo="skip", line={"width": 2})
        panel.add_line("Batch", hours, values, chart.BLUE, mode="markers", text=labels)
        panels.append(panel)
    return _figure(panels, {"type": "date", "title": {"text": "Pitched"}})


def _figure(panels: Sequence[Panel], x_axis: Json) -> Json:
    return chart.stacked_figure([panel for panel in panels if panel.traces], x_axis)


def _local_hours(batch: ArchivedBatch, display: DisplayUnits) -> float:
    """Return a pitch's hour since 1970 on the local clock, since Plotly knows no time zones."""
    offset = batch.pitched.astimezone(display.zone).utcoffset()
    return (batch.pitched.timestamp() + (offset.total_seconds() if offset else 0)) / 3600


def _running_medians(values: Sequence[float]) -> list[float]:
    reach = TREND_BATCHES // 2
    return [median(values[max(index - reach, 0) : index + reach + 1]) for index in range(len(values))]


def _legend_names(records: Sequence[BatchRecord]) -> list[str]:
    """Name each batch. Those that share a name are numbered, or the legend would take them for one."""
    names = [_plain(record.started.batch_id) for record in records]
    counts = Counter(names)
    return [f"{name} ({names[: at + 1].count(name)})" if counts[name] > 1 else name for at, name in enumerate(names)]


def _plain(text: str) -> str:
    """Shorten users' text, and keep Plotly from reading it as tags or as a template."""
    if len(text) > LONGEST_NAME:
        text = text[: LONGEST_NAME - 1] + "…"
    return html.escape(text, quote=False).replace("%", "&#37;")
