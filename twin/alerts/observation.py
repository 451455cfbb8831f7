"""`BatchObservation`, all that the alert rules and the controller know of a batch as one of its slots closes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from fermtwin.twin.alerts.gravity_rise import Rise, unexplained_rise
from fermtwin.twin.alerts.residual_sugar import SugarAnalysis, highest_final_plato
from fermtwin.twin.alerts.stages import stage_of
from fermtwin.twin.alerts.states import AlertStates
from fermtwin.twin.chemistry.lab_results import LabResults
from fermtwin.twin.chemistry.mass_balance import MassBalance
from fermtwin.twin.estimate.estimate import Estimate
from fermtwin.twin.profiles.expectations import Expectations
from fermtwin.twin.record.remarks import Remarks
from fermtwin.twin.schema.outputs import Forecast, Stage
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PLATO, SLOT_H, TEMP
from fermtwin.twin.wording.phrase import Phrase, phrase

BLOCK_H = 6.0  # Gravities are compared as medians over this long.
LONGEST_SENSOR_GAP_H = 8.0  # A sensor with a longer gap has not watched gravity throughout.
MOVED_PLATO = 0.5  # Gravity has moved once it changes by more than this, which a float's wander does not.
CHILLED_DEADBAND_PLATO = 1.5  # This takes its place in a chilled tank, since cooling shifts some sensors by 1 °P.
DOUBTED_FALL_PLATO = 2.0  # A sample may be mistyped if it is this far from a retest, or has fallen this far.
SAW_PITCH_H = 8.0  # A first gravity this soon after the pitch shows what the sensor read in the wort.
LATEST_WORT_H = 240.0  # With no stated original gravity, a batch that is first measured after this was beer by then.
LATE_WORT_H = 48.0  # So was one that is first measured after this,
LIGHTEST_LATE_WORT_PLATO = 9.0  # if it was lighter than this.
NEAR_RANGE_PLATO = 0.75  # Up to this far above its range, a batch may be a usual one that has yet to creep down.
OG_ABOVE_SENSOR_PLATO = 1.0  # A stated original gravity counts for at most this much more than that first gravity.
ADDED_SHARE_LEFT = 0.3  # At most this share of the extract in added sugar or fruit is left at the end.
CREEP_DAYS = 4  # Gravity creeps when it has moved the same way on each of this many days,
CREEP_EACH_DAY_PLATO = 0.02  # by at least this,
CREEP_PLATO_PER_DAY = 0.08  # and on most of them by this.
CRASH_BEGINS_WITHIN_H = 48.0  # A crash that people logged is disregarded if the tank is still warm after this.
CHILLED_BY_C = 4.0  # A tank is chilled once it is this much colder than while its first sugars went.
CHILLED_BELOW_C = 16.0  # It must also be below this, where an ale yeast slows.
ALWAYS_CHILLED_BELOW_C = 7.0  # Below this a tank is chilled, whatever it fermented at.
YEAST_Q10 = 2.2  # Yeast works this many times faster for each 10 °C.
MOST_TIME_FACTOR = 2.5  # The cold lengthens the rules' waits by at most this factor.
QUIET_PLATO = 0.12  # An instrument that is noisier than this lengthens them in proportion, by at most as much.
UNKNOWN_TIME_FACTOR = 1.5  # They are lengthened by this factor in a tank with no temperature.


class ForecastAndEstimate(NamedTuple):
    """A slot's forecast, and the estimate that it was read from."""

    forecast: Forecast
    estimate: Estimate | None


@dataclass(frozen=True)
class GravityTrend:
    """How gravity has moved over a span that ends now."""

    hours: float
    fall_plato: float
    spread_plato: float  # between its highest and its lowest block


@dataclass(frozen=True)
class Gravity:
    """A batch's gravity now, against where it began and where it should end."""

    plato: float
    og_plato: float
    above_expected_final_plato: float  # zero or less once it is in its expected range
    has_started: bool
    sugar_g_l: float | None  # where an analysis still describes it
    saw_wort: bool  # If not, it had fermented before it was first measured, and its original gravity is unknown.

    @property
    def is_in_range(self) -> bool:
        return self.above_expected_final_plato <= 0

    @property
    def is_near_range(self) -> bool:
        return (self.has_started and self.above_expected_final_plato <= NEAR_RANGE_PLATO) or self.is_in_range

    @property
    def attenuation_percent(self) -> float:
        return 100 * (1 - self.plato / self.og_plato)

    @property
    def expected_final_plato(self) -> float:
        return self.plato - self.above_expected_final_plato

    @property
    def extent(self) -> Phrase:
        """How far it has fermented, by its sugar if that is known."""
        if self.sugar_g_l is not None:
            return phrase("residual_sugar", sugar_g_l=self.sugar_g_l)
        return phrase("attenuation", percent=self.attenuation_percent)


@dataclass(frozen=True)
class BatchObservation:
    """A batch's measurements up to one slot, its forecast from there, and what is expected of it."""

    series: CleanedSeries
    # It is handed the observation, since a closure over that would be a cycle for the garbage collector to find.
    make_forecast: Callable[["BatchObservation"], ForecastAndEstimate]
    expected: Expectations
    mass_balance: MassBalance
    lab: LabResults
    alerts: AlertStates
    sensed: frozenset[int]  # the channels that a sensor reports, and not a person
    remarks: Remarks
    looks_ahead: bool = True  # If not, it is so long past that what it would have foretold has come or has not.

    @cached_property
    def _made(self) -> ForecastAndEstimate:
        """For a past slot this may run the LSTM over the whole batch, so a rule asks for it only when it matters."""
        return self.make_forecast(self)

    @property
    def forecast(self) -> Forecast:
        return self._made.forecast

    @property
    def estimate(self) -> Estimate | None:
        return self._made.estimate

    @property
    def hours(self) -> float:
        return self.series.hours

    @property
    def by_hand(self) -> bool:
        """Whether its gravity comes from samples."""
        return PLATO not in self.sensed

    @property
    def stage(self) -> Stage:
        """Its stage, which a rule that has just called it finished may have changed."""
        return stage_of(self)

    @property
    def said_stage(self) -> Stage | None:
        """The stage that people have set. A crash that never came must not hide a stall."""
        remarks = self.remarks
        if remarks.stage == "crashing" and self.hours - remarks.stage_h > CRASH_BEGINS_WITHIN_H:
            then_c, now_c = self.series.before(TEMP, remarks.stage_h), self.series.latest(TEMP, 24)
            if then_c is not None and now_c is not None and then_c - now_c < CHILLED_BY_C and not self.chilled:
                return None
        return remarks.stage

    @property
    def gravity(self) -> Gravity | None:
        """The batch's gravity, or None unless this slot has one."""
        return self.latest_gravity if self.series.has(PLATO) else None

    @cached_property
    def is_sample_doubted(self) -> bool:
        """Whether this slot's sample may be mistyped: a retest differs, or it fell below the estimate's interval."""
        gravity = self.gravity
        if gravity is None or not self.by_hand:
            return False
        if np.ptp(self.series.values(PLATO, BLOCK_H)) > DOUBTED_FALL_PLATO:
            return True
        before_plato = self.series.before(PLATO, self.hours - BLOCK_H)
        if before_plato is None:
            before_plato = gravity.og_plato
        if before_plato - gravity.plato <= DOUBTED_FALL_PLATO or self.estimate is None:
            return False
        low_plato, _, _ = self.estimate.measured_at(np.array([self.hours]))[0]
        return bool(gravity.plato < low_plato)

    @cached_property
    def day_plato(self) -> float | None:
        """The median gravity of the last day."""
        return self.series.level(PLATO, 24)

    @cached_property
    def latest_gravity(self) -> Gravity | None:
        """The batch's gravity when it was last measured."""
        series = self.series
        if not len(ages_h := series.ages_h(PLATO)):
            return None
        plato = series.level(PLATO, BLOCK_H, float(ages_h[0]))
        assert plato is not None
        start_plato, og_plato = self._start_and_og_plato()
        has_started = start_plato - plato >= self.expected.started_after_plato(og_plato)
        # Until people say which batch this is, the lighter wort gives the stricter test.
        if self.new_wort and self.new_wort.has_lasted:
            og_plato = min(og_plato, self.new_wort.plato)
        sugar = SugarAnalysis.latest(self.expected, self.lab, self.mass_balance, series)
        final_plato = highest_final_plato(sugar, self.expected.highest_final_plato(og_plato), self.expected, self.lab)
        final_plato = min(final_plato, self._sweetened_final_plato(og_plato))
        sugar_g_l = sugar.g_l if sugar and sugar.describes(plato) else None
        return Gravity(plato, og_plato, plato - final_plato, has_started, sugar_g_l, self._saw_wort(og_plato))

    @cached_property
    def new_wort(self) -> Rise | None:
        """A rise of gravity that nothing logged explains."""
        finished_h = self.alerts.first_raised_h("finished")
        return unexplained_rise(self.series, self.mass_balance, self.by_hand, finished_h)

    @cached_property
    def temperature_time_factor(self) -> float:
        """How many times longer fermentation takes than it would at 20 °C."""
        temp_c = self.series.level(TEMP, 24)
        if temp_c is None:
            return UNKNOWN_TIME_FACTOR
        return min(max(YEAST_Q10 ** ((20 - temp_c) / 10), 1), MOST_TIME_FACTOR)

    @cached_property
    def noise_time_factor(self) -> float:
        """How many times longer gravity must be watched than with a quiet instrument."""
        noise_plato = min((one.noise for one in self.series.instruments), default=0)
        return min(max(noise_plato / QUIET_PLATO, 1), MOST_TIME_FACTOR)

    @cached_property
    def chilled(self) -> bool:
        """Whether the tank has in the last day been much colder than while its first sugars went."""
        series = self.series
        now_c = series.latest(TEMP, 48)
        if now_c is None:
            return False
        coldest_c = min([now_c, *series.values(TEMP, 24).tolist()])
        if self.working_c is None:
            return now_c < ALWAYS_CHILLED_BELOW_C
        return coldest_c < max(min(self.working_c - CHILLED_BY_C, CHILLED_BELOW_C), ALWAYS_CHILLED_BELOW_C)

    @cached_property
    def working_c(self) -> float | None:
        """Its temperature on the day before its gravity began to fall and on the day after, or None if it has not."""
        series = self.series
        fermenting_slots = (series.grid[:, PLATO] < (series.first_plato or 0) - MOVED_PLATO).nonzero()[0]
        if not len(fermenting_slots):
            return None
        started_ago_h = (len(series.grid) - int(fermenting_slots[0])) * SLOT_H
        after_h = min(started_ago_h, 24)
        soaked_h = self.hours - started_ago_h - (self.mass_balance.yeast_h or 0)
        return series.level(TEMP, min(max(soaked_h, 0), 24) + after_h, started_ago_h - after_h)

    @property
    def deadband_plato(self) -> float:
        """The change of gravity that clears an alert."""
        return CHILLED_DEADBAND_PLATO if self.chilled else MOVED_PLATO

    def trend(self, hours: float) -> GravityTrend | None:
        """Return how gravity moved over at least the last `hours`, if it was watched and left alone throughout."""
        series = self.series
        ages_h = series.ages_h(PLATO)
        oldest = int(ages_h.searchsorted(hours - BLOCK_H))
        if oldest in (0, len(ages_h)):
            return None
        if not self.by_hand and (ages_h[1 : oldest + 1] - ages_h[:oldest]).max() > LONGEST_SENSOR_GAP_H:
            return None
        span_h = float(ages_h[oldest])
        added_h = self.mass_balance.added_h
        if added_h is not None and self.hours - span_h - self.block_h < added_h:
            return None
        block_ages_h = [*(BLOCK_H * block for block in range(math.ceil(span_h / BLOCK_H))), span_h]
        blocks = [series.level(PLATO, BLOCK_H, ago_h) for ago_h in block_ages_h]
        levels = [level for level in blocks if level is not None]
        return GravityTrend(span_h, round(levels[-1] - levels[0], 3), max(levels) - min(levels))

    @cached_property
    def creep_plato_per_day(self) -> float:
        """How fast gravity has moved the same way on each of the last few days, or 0. A rise is positive.

        A knock, a crash or a misread sample moves it on one day only.
        """
        series, agos_h = self.series, range(24 * CREEP_DAYS, -1, -24)
        left_alone_h = self.hours - max(series.first_h, self.mass_balance.sweetened_h or 0)
        if left_alone_h < agos_h[0] or len(series.values(PLATO, agos_h[0] + SLOT_H)) < CREEP_DAYS - 1:
            return 0.0
        daily_plato: list[float] = []
        levels = (series.interpolated(PLATO, ago) if self.by_hand else series.level(PLATO, 12, ago) for ago in agos_h)
        for before, after in pairwise(levels):
            if before is None or after is None or abs(after - before) < CREEP_EACH_DAY_PLATO:
                return 0.0
            daily_plato.append(after - before)
        return median(daily_plato) if min(daily_plato) > 0 or max(daily_plato) < 0 else 0.0

    @property
    def block_h(self) -> float:
        """How far a block of gravities reaches back. A sample is a single point."""
        return 0 if self.by_hand else BLOCK_H

    def _sweetened_final_plato(self, og_plato: float) -> float:
        """Return the gravity below which the last sugar that was added has fermented, or infinity with none.

        Late sugar raises a style's range too, and may leave the batch inside it before any has fermented.
        """
        sweetened_h, rise_plato = self.mass_balance.sweetened_h, self.series.enriched(og_plato) - og_plato
        if sweetened_h is None or rise_plato < MOVED_PLATO or "stuck" in self.remarks.normal_h:
            return math.inf
        before_plato = self.series.before(PLATO, sweetened_h)
        return math.inf if before_plato is None else before_plato + MOVED_PLATO + ADDED_SHARE_LEFT * rise_plato

    def _saw_wort(self, og_plato: float) -> bool:
        series = self.series
        if series.stated_og_plato is not None:
            return True
        if series.first_h > LATEST_WORT_H or (series.first_h > LATE_WORT_H and og_plato < LIGHTEST_LATE_WORT_PLATO):
            return False
        return og_plato >= self.expected.style.lightest_og_plato

    def _start_and_og_plato(self) -> tuple[float, float]:
        """Return the gravity that a fall is counted from, and the original gravity that attenuation is.

        A sensor that reads low must not turn a stated original gravity into attenuation.
        """
        series = self.series
        first_plato, og_plato = series.first_plato, series.og_plato
        assert first_plato is not None and og_plato is not None
        if series.soaked_plato is not None or (series.first_h > SAW_PITCH_H and series.stated_og_plato is not None):
            return og_plato, max(og_plato, 1)
        start_plato = max(first_plato, series.enriched(first_plato))
        return start_plato, max(min(og_plato, start_plato + OG_ABOVE_SENSOR_PLATO), 1)
