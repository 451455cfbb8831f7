"""Keeps a batch's estimate in step with its record, and joins it to the LSTM's forecast of each half hour.

An estimate costs several times what a step of the LSTM does. So it is made at each sample or addition, and otherwise
every six hours, and a forecast in between reads the latest. Which one that is follows from the record alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.estimate import Estimate, widened
from fermtwin.twin.estimate.paths import FINISH_SCALE_H, OUTLOOK_DAYS, WEIGHED_DAYS, Foresight
from fermtwin.twin.forecast.features import Context
from fermtwin.twin.forecast.model import ForecastRequest, InferenceResult
from fermtwin.twin.forecast.network import STEPS
from fermtwin.twin.forecast.streaming import LstmState
from fermtwin.twin.profiles.expectations import batch_style
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.outputs import PlanPoint
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PLATO, SLOT_H, measured_slots, slot_of

ESTIMATE_EVERY_H = 6.0
PATHS_PRECISION_SHARE = 0.25  # The paths already depend on the LSTM, so their precision counts for this share.

_STEPS_H = SLOT_H * np.arange(1, STEPS + 1)
_SHARES_OF_HORIZON = _STEPS_H[:, None] / _STEPS_H[-1]
_DAYS_H = 24.0 * np.arange(1, OUTLOOK_DAYS + 1)


@dataclass
class Estimator:
    """Makes the estimates of one batch's record, each at most once."""

    record: BatchRecord
    models: Models
    lstm_state: LstmState = field(default_factory=LstmState)
    made: dict[int, Estimate] = field(default_factory=dict)  # by slot

    def standing(self, series: CleanedSeries, result: InferenceResult) -> Estimate | None:
        """Return the estimate that stands at the end of a series, for which the LSTM has just given a result."""
        if series.plato is None:
            return None
        slot = self._latest_due(series)
        return self._made_at(slot, series, result) if slot == slot_of(series.hours) else self._made_at(slot)

    def _made_at(
        self, slot: int, series: CleanedSeries | None = None, result: InferenceResult | None = None
    ) -> Estimate | None:
        """Return the estimate from what had been measured when a slot closed, if any gravity had."""
        record, memory, known = self.record, self.models.memory, self.made.get(slot)
        if known and known.lessons == memory.checksum_at(record.time_at(known.hours)):
            return known
        series = series or record.series(slot)
        if not len(series.ages_h(PLATO)):
            return None
        foresight = known.foresight if known else self.foresight(series, result)
        self.made[slot] = Estimate.of(record, series, memory, foresight)
        return self.made[slot]

    def under_plan(self, estimate: Estimate, plan: Sequence[PlanPoint]) -> Estimate:
        """Return an estimate as it would be under other setpoints."""
        series = self.record.series(slot_of(estimate.hours))
        return Estimate.of(self.record, series, self.models.memory, estimate.foresight, plan)

    def request(self, series: CleanedSeries) -> ForecastRequest:
        """Return the request that takes the LSTM to the end of a series."""
        return self.lstm_state.request(series.grid, context_of(self.record), self.models.forecaster.name)

    def store(self, result: InferenceResult, series: CleanedSeries) -> None:
        self.lstm_state.store(result, series.grid, context_of(self.record), self.models.forecaster.name)

    def _latest_due(self, series: CleanedSeries) -> int:
        """Return the latest slot in which an estimate was due."""
        history, last_slot = self.record.history, slot_of(series.hours)
        due = max(slot_of(series.hours // ESTIMATE_EVERY_H * ESTIMATE_EVERY_H), history.first_slot)
        if len(since_due := measured_slots(series.grid[due - history.first_slot :, PLATO])):
            due += int(since_due[0])  # After a sensor's gap, that is its first gravity.
        if not history.is_sensed("plato", last_slot):
            due = max(due, last_slot - round(series.ages_h(PLATO)[0] / SLOT_H))
        elif len(sampled := series.is_sampled.nonzero()[0]):
            due = max(due, history.first_slot + int(sampled[-1]))
        changes_h = [from_h for from_h, _ in self.record.course.balances if from_h <= series.hours]
        return max(due, slot_of(changes_h[-1]))

    def foresight(self, series: CleanedSeries, result: InferenceResult | None = None) -> Foresight | None:
        """Return what the LSTM foresees at the end of a series, if a sensor was reporting gravity then.

        Without the LSTM's `result` for that slot, this moves the LSTM's state there.
        """
        if not self.record.history.is_sensed("plato", slot_of(series.hours)):
            return None
        if result is None:
            [result] = self.models.forecaster.run([self.request(series)])
            self.store(result, series)
        return Foresight(
            now_plato=round(float(result.plato[0, 1]), 3),
            plato=result.plato[-1].round(3).tolist(),
            later_plato=result.outlook[[day - 1 for day in WEIGHED_DAYS]].round(3).tolist(),
            final_plato=result.final_plato.round(3).tolist(),
            finish=np.maximum(result.finish, 0).round(4).tolist(),
        )


def context_of(record: BatchRecord) -> Context:
    """Return what the LSTM is told of a batch besides its readings."""
    started, history = record.started, record.history
    return Context(batch_style(started).family, started.og_plato or history.forgotten_first_plato, history.first_slot)


def joined(result: InferenceResult, estimate: Estimate, hours: float) -> InferenceResult:
    """Return the LSTM's result for a batch hour, joined to the estimate that stands then.

    A batch that is sampled by hand goes by its paths alone. With a sensor, the LSTM knows the latest half hours, and
    the estimate corrects it by as much as it did when it was made.
    """
    foresight = estimate.foresight
    if foresight is None:
        left_h = np.maximum(FINISH_SCALE_H * np.expm1(estimate.finish) - (hours - estimate.hours), 0)
        return result._replace(
            plato=estimate.measured_at(hours + _STEPS_H),
            final_plato=np.array(estimate.final_plato),
            finish=np.log1p(left_h / FINISH_SCALE_H),
        )
    [[paths_low, paths_median, paths_high]] = estimate.plato_at(hours + _STEPS_H[-1:]).tolist()
    low, median, high = result.plato[-1].tolist()
    paths_weight = PATHS_PRECISION_SHARE * (high - low) ** 2
    shift_plato = (paths_median - median) * paths_weight / (paths_weight + (paths_high - paths_low) ** 2 + 1e-9)
    return result._replace(
        plato=widened(result.plato, estimate.widening.twelve_hours) + shift_plato * _SHARES_OF_HORIZON,
        final_plato=_corrected(result.final_plato, estimate.final_plato, foresight.final_plato),
        finish=_corrected(result.finish, estimate.finish, foresight.finish),
    )


def with_outlook(result: InferenceResult, estimate: Estimate, hours: float) -> InferenceResult:
    """Return a result with the estimate's days ahead in place of the LSTM's. Most forecasts publish neither."""
    return result._replace(outlook=estimate.measured_at(hours + _DAYS_H))


def _corrected(quantiles: Array, estimated: list[float], foreseen: list[float]) -> Array:
    """Return the LSTM's quantiles, moved by as much as the estimate moved those that it was made from."""
    moved = zip(quantiles.tolist(), estimated, foreseen, strict=True)
    return np.array(sorted(now + then_estimated - then for now, then_estimated, then in moved))
