"""The chart of a running batch on the tank page: what was measured and done, the forecast, and the plan."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta

import numpy as np

from fermtwin.control.cellar.levels import latest_levels
from fermtwin.control.cellar.tank import Tank
from fermtwin.services.archive.curves import GravityCurve
from fermtwin.services.presentation import chart
from fermtwin.services.presentation.chart import Event, Fan, Json, Panel, Values, forecast_fan
from fermtwin.services.presentation.descriptions import describe_event
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.schema.outputs import Alert, Forecast, Proposal
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import CHANNELS, PH, PLATO, SETPOINT, SLOT_H, TEMP
from fermtwin.twin.series.history import SAMPLES

PLAN_SHOWN_H = 72
OUTLOOK_SHOWN_DAYS = (3, 14)
LIVE_GAP_H = 6  # A longer silence breaks the line.
FEWEST_POINTS_FOR_A_LINE = 8
MOST_TICKS = 6  # More would overlap on a phone.
QUARTER_DAY_TICKS_UNTIL_H = 36
_MINUTE_H = 1 / 60
_BRAND_BAND = "Usual for the brand"
_EARLIER = "Earlier batches"


@dataclass
class ClockAxis:
    """A time axis that is labelled with local times, but counts hours, so that a clock change cannot fold it."""

    pitched: datetime
    display: DisplayUnits
    hover: str = "%{text}"

    def position(self, hours: float) -> float:
        return hours

    def hover_data(self, hours: Values) -> Json:
        return {"text": [self.display.moment(self.pitched + timedelta(hours=at_h or 0)) for at_h in hours]}

    def field_value(self, hours: float) -> str:
        """Return a time as a browser's date field takes it."""
        return f"{(self.pitched + timedelta(hours=hours)).astimezone(self.display.zone):%Y-%m-%dT%H:%M}"

    def options(self, end_h: float) -> Json:
        """Return the axis's range, and its ticks on local midnights or, in a young batch, quarter days."""
        zone = self.display.zone
        midnight = datetime.combine(self.pitched.astimezone(zone).date(), time(), zone)
        if end_h < QUARTER_DAY_TICKS_UNTIL_H:
            step = timedelta(hours=6)
        else:
            step = timedelta(days=math.ceil(end_h / 24 / MOST_TICKS))
        ticks = [midnight + number * step for number in range(2 * MOST_TICKS)]  # Some fall outside the range.
        return {
            "tickvals": [(tick.timestamp() - self.pitched.timestamp()) / 3600 for tick in ticks],
            "ticktext": [self._tick_label(tick) for tick in ticks],
            "range": [-end_h / 60, 1.02 * end_h],
        }

    def _tick_label(self, tick: datetime) -> str:
        return self.display.day(tick).replace(" ", "<br>", 1) if tick.hour == 0 else f"{tick:%H:%M}"


def tank_figure(
    tank: Tank,
    batch: BatchTwin,
    proposal: Proposal | None,
    what_if: Forecast | None,
    display: DisplayUnits,
    now: datetime,
    earlier: Sequence[tuple[str, GravityCurve]] = (),
) -> Json:
    """Return the chart as a Plotly figure, which is empty while there is nothing to draw.

    `earlier` has the name and the curve of some of the brand's earlier batches.
    """
    axis = ClockAxis(batch.started.time, display)
    scales = chart.scales(display)
    gravity = Panel(scales["plato"], axis, height_px=255)
    temp = Panel(scales["temp_c"], axis, height_px=145)
    ph = Panel(scales["ph"], axis, height_px=95)
    now_h = max(batch.hours_at(now), 0)

    if reference := batch.expected.band:
        band = Fan(reference.hours, reference.low, reference.median, reference.high)
        gravity.add_band(_BRAND_BAND, band, chart.GREEN, opacity=0.125)
        gravity.add_line(_BRAND_BAND, band.hours, band.median, chart.GREEN, line={"width": 1})
    for batch_id, curve in earlier:
        label = {"hovertemplate": "Batch %{meta}: %{y}<extra></extra>", "meta": html.escape(batch_id)}
        gravity.add_line(_EARLIER, curve.hours, curve.plato, chart.GREY, line={"width": 1}, text=None, **label)
    cleaned = batch.series()
    for panel, channel in ((gravity, PLATO), (temp, TEMP), (ph, PH)):
        _add_measured(panel, axis, batch, cleaned, channel)
    _add_setpoint(temp, batch, cleaned)
    if batch.forecast and batch.forecast.plato:
        fan = _with_estimate(forecast_fan(batch.forecast.hours, batch.forecast.plato, None), batch)
        _add_forecast(gravity, "Forecast", fan, chart.BLUE)
        if what_if and what_if.plato:
            what_if_fan = forecast_fan(what_if.hours, what_if.plato, what_if.outlook)
            shown = sum((hours or 0) <= (fan.hours[-1] or 0) for hours in what_if_fan.hours)
            _add_forecast(gravity, "What if", Fan(*(line[:shown] for line in what_if_fan)), chart.ORANGE)
    if batch.forecast and batch.forecast.ph:
        _add_forecast(ph, "Forecast", forecast_fan(batch.forecast.hours, batch.forecast.ph, None), chart.BLUE)
    if proposal:
        _add_plan(temp, proposal, now_h + PLAN_SHOWN_H)

    for panel, margin in ((gravity, 1.0), (temp, 0.3), (ph, 0.1)):
        _leave_room(panel, margin)
    panels = [panel for panel in (gravity, temp, ph) if panel.traces]
    figure = chart.stacked_figure(panels, axis.options(_end_h(panels, now_h)), _events(batch, display))
    if figure:
        figure["layout"]["uirevision"] = batch.started.batch_id  # While it stays the same, Plotly keeps the zoom.
        now_line = {"type": "line", "x0": now_h, "x1": now_h, "yref": "paper", "y0": 0, "y1": 1}
        figure["layout"]["shapes"].append(now_line | {"line": {"color": "#c3c9cd", "width": 1}})
        for stay in batch.record.course.stays[1:]:
            moved_h, label = (
                batch.hours_at(stay.since),
                {"text": f"To {html.escape(stay.tank_id)}", "textposition": "start"},
            )
            line = {"x0": moved_h, "x1": moved_h, "line": {"color": chart.PURPLE, "width": 1, "dash": "dash"}}
            figure["layout"]["shapes"].append(now_line | line | {"label": label | {"xanchor": "left"}})
    return figure


def _filled_slots(batch: BatchTwin, cleaned: CleanedSeries, channel: int) -> tuple[Array, Array, Array]:
    """Return the hour at which to draw each half-hour slot that has a value, the slot's end, and the value."""
    rows = np.flatnonzero(np.isfinite(cleaned.grid[:, channel]))
    ends_h = cleaned.hours - SLOT_H * (len(cleaned.grid) - 1 - rows)
    hours = np.minimum(ends_h - SLOT_H / 2, batch.history.last_h(CHANNELS[channel]) or 0)
    return hours, ends_h, cleaned.grid[rows, channel]


def _add_measured(panel: Panel, axis: ClockAxis, batch: BatchTwin, cleaned: CleanedSeries, channel: int) -> None:
    """Draw the half hours that the twin works from. Each carries its span, which a tap puts in the strike form."""
    hours, ends_h, values = _filled_slots(batch, cleaned, channel)
    is_sparse = len(hours) < FEWEST_POINTS_FOR_A_LINE or bool(np.median(np.diff(hours)) > LIVE_GAP_H)
    if not is_sparse:
        gaps = np.flatnonzero(np.diff(hours) > LIVE_GAP_H) + 1
        hours = np.insert(hours, gaps, hours[gaps])
        ends_h = np.insert(ends_h, gaps, ends_h[gaps])
        values = np.insert(values, gaps, np.nan)
    spans = [
        [axis.field_value(end_h - SLOT_H + _MINUTE_H), axis.field_value(end_h - _MINUTE_H)] for end_h in ends_h.tolist()
    ]
    mode = "markers" if is_sparse else "lines"
    panel.add_line("Measured", hours.tolist(), values.tolist(), chart.BLACK, mode=mode, customdata=spans)

    samples = batch.history.tracks.get(SAMPLES, {}).get(CHANNELS[channel])
    if samples and not is_sparse:
        points = list(samples.points())
        sample_hours = [at_h for at_h, _ in points]
        sample_values = [value for _, value in points]
        ring = {"symbol": "circle-open", "size": 10, "line": {"width": 2}}
        panel.add_line("Sample", sample_hours, sample_values, chart.BLACK, mode="markers", marker=ring)


def _add_setpoint(panel: Panel, batch: BatchTwin, cleaned: CleanedSeries) -> None:
    """Draw the thermostat's setpoint as steps, which end on the one in force."""
    hours, _, values = _filled_slots(batch, cleaned, SETPOINT)
    if latest := latest_levels(batch, cleaned).get(CHANNELS[SETPOINT]):
        latest_h = batch.hours_at(latest.time)
        earlier = hours < latest_h
        hours = np.append(hours[earlier], latest_h)
        values = np.append(values[earlier], latest.value)
    panel.add_line("Setpoint", hours.tolist(), values.tolist(), chart.GREY, line={"shape": "hv"})


def _with_estimate(near: Fan, batch: BatchTwin) -> Fan:
    """Carry a forecast's fan on by the estimate, to a day past the finish."""
    forecast = batch.forecast
    if batch.estimate is None or forecast is None:
        return near
    finish_in_h = forecast.finish_hours.median - forecast.hours if forecast.finish_hours else 0
    days = min(max(math.ceil(finish_in_h / 24) + 1, OUTLOOK_SHOWN_DAYS[0]), OUTLOOK_SHOWN_DAYS[1])
    hours = forecast.hours + 24.0 * np.arange(1, days + 1)
    later = [hours, *batch.estimate.measured_at(hours).T]
    return Fan(*([*soon, *then.tolist()] for soon, then in zip(near, later, strict=True)))


def _add_forecast(panel: Panel, name: str, fan: Fan, colour: str) -> None:
    panel.add_band(name, fan, colour)
    # Not `add_median`, since the page takes a tapped point's custom data for a span to strike.
    panel.add_line(name, fan.hours, fan.median, colour)


def _add_plan(panel: Panel, proposal: Proposal, until_h: float) -> None:
    hours = [proposal.hours, *(point.hours for point in proposal.plan if point.hours < until_h)]
    if any(point.hours >= until_h for point in proposal.plan):
        hours.append(until_h)
    setpoints_c = [proposal.at(at_h) for at_h in hours]
    panel.add_line("Plan", hours, setpoints_c, chart.PURPLE, line={"dash": "dot", "width": 2.2})


def _leave_room(panel: Panel, margin: float) -> None:
    """Widen the axis by a margin in the twin's unit, or a lone reading would get a range of its own size."""
    values = [value for trace in panel.traces for value in trace["y"] if value is not None]
    if not values:
        return
    typical = 10  # The conversions are so nearly linear that any typical value serves.
    room = panel.scale.convert(typical + margin) - panel.scale.convert(typical)
    span = [min(values) - room, max(values) + room]
    panel.y_axis = {"range": span} if min(values) == max(values) else {"autorangeoptions": {"include": span}}


def _end_h(panels: Sequence[Panel], now_h: float) -> float:
    """Return where the time axis ends. The brand's past does not count, since it would squeeze a young batch."""
    ends_h = [
        max(trace["x"]) for panel in panels for trace in panel.traces if trace["name"] not in (_BRAND_BAND, _EARLIER)
    ]
    return max([now_h + 1, *ends_h])


def _events(batch: BatchTwin, display: DisplayUnits) -> list[Event]:
    """Return the batch's raised alerts, and what people did other than sample and acknowledge."""
    events = []
    for entry in batch.diary(display.units):
        if isinstance(entry, Alert):
            is_shown = entry.state == "raised"
            colour = chart.alert_colour(entry.kind, entry.severity)
        else:
            is_shown = entry.type not in ("sample", "acknowledgement")
            colour = chart.PURPLE
        if is_shown and entry.time >= batch.started.time:
            events.append(Event(batch.hours_at(entry.time), describe_event(entry, display), colour))
    return events
