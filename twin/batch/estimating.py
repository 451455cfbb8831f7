"""Keeps a batch's estimate in step with its record, and joins it to the LSTM's forecast of each half hour.

An estimate costs several times what a step of the LSTM does. So it is made at each sample or addition, and otherwise
every six hours, and a forecast in between reads the latest. Which one that is follows from the record alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fermtwin.twin.batch.models import Models
from fermtwin.twin.estimate.estimate import Estimate, widened
from fermtwin.twin.estimate.paths import FINISH_SCALE_H, OUTLOOK_DAYS, WEIGHED_DAYS, Foresight
from fermtwin.twin.forecast.features import Context
from fermtwin.twin.forecast.model import InferenceRequest, InferenceResult
from fermtwin.twin.forecast.network import STEPS
from fermtwin.twin.forecast.streaming import LstmState
from fermtwin.twin.profiles.expectations import Expectations
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.outputs import PlanPoint
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PLATO, SLOT_H, slot_of

ESTIMATE_EVERY_H = 6.0
PATHS_PRECISION_SHARE = 0.25  # The paths already depend on the LSTM, so their precision counts for this share.

_STEPS_H = SLOT_H * np.arange(1, STEPS + 1)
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
        return self.made_at(slot, series, result) if slot == slot_of(series.hours) else self.made_at(slot)

    def made_at(
        self, slot: int, series: CleanedSeries | None = None, result: InferenceResult | None = None
    ) -> Estimate | None:
        """Return the estimate from what had been measured when a slot closed, if any gravity had."""
        record, memory, known = self.record, self.models.memory, self.made.get(slot)
        if known and known.lessons == memory.checksum_at(record.time_at(known.hours)):
            return known
        series = series or record.series(slot)
        if not len(series.ages_h(PLATO)):
            return None
        foresight = known.foresight if known else self._foresight(series, result)
        self.made[slot] = Estimate.of(record, series, memory, foresight)
        return self.made[slot]

    def under_plan(self, estimate: Estimate, plan: Sequence[PlanPoint]) -> Estimate:
        """Return an estimate as it would be under other setpoints."""
        series = self.record.series(slot_of(estimate.hours))
        return Estimate.of(self.record, series, self.models.memory, estimate.foresight, plan)

    def request(self, series: CleanedSeries) -> InferenceRequest:
        """Return the request that takes the LSTM to the end of a series."""
        return self.lstm_state.request(series.grid, self._context(), self.models.forecaster.name)

    def store(self, result: InferenceResult, series: CleanedSeries) -> None:
        self.lstm_state.store(result, series.grid, self._context(), self.models.forecaster.name)

    def _latest_due(self, series: CleanedSeries) -> int:
        """Return the latest slot in which an estimate was due."""
        history = self.record.history
        has_gravity = np.isfinite(series.grid[:, PLATO])
        due = max(slot_of(series.hours // ESTIMATE_EVERY_H * ESTIMATE_EVERY_H) - history.first_slot, 0)
        due += int(has_gravity[due:].argmax())  # After a sensor's gap, that is its first gravity.
        is_sensed = history.is_sensed("plato", slot_of(series.hours))
        sampled = np.flatnonzero(series.is_sampled if is_sensed else has_gravity)
        changes_h = [from_h for from_h, _ in self.record.course.balances if from_h <= series.hours]
        return max(history.first_slot + max(due, int(sampled.max(initial=0))), slot_of(changes_h[-1]))

    def _foresight(self, series: CleanedSeries, result: InferenceResult | None) -> Foresight | None:
        """Return what the LSTM foresees at the end of a series, if a sensor was reporting gravity then."""
        if not self.record.history.is_sensed("plato", slot_of(series.hours)):
            return None
        if result is None:
            [result] = self.models.forecaster.run([self.request(series)])
        return Foresight(
            now_plato=round(float(result.plato[0, 1]), 3),
            plato=result.plato[-1].round(3).tolist(),
            later_plato=result.outlook[[day - 1 for day in WEIGHED_DAYS]].round(3).tolist(),
            final_plato=result.final_plato.round(3).tolist(),
            finish=np.maximum(result.finish, 0).round(4).tolist(),
        )

    def _context(self) -> Context:
        started, history = self.record.started, self.record.history
        og_plato = started.og_plato or history.forgotten_first_plato
        return Context(Expectations(started).style.family, og_plato, history.first_slot)


def joined(result: InferenceResult, estimate: Estimate, hours: float) -> InferenceResult:
    """Return the LSTM's result for a batch hour, joined to the estimate that stands then.

    A batch that is sampled by hand goes by its paths alone. With a sensor, the LSTM knows the latest half hours, and
    the estimate corrects it by as much as it did when it was made.
    """
    result = result._replace(outlook=estimate.measured_at(hours + _DAYS_H))
    foresight = estimate.foresight
    if foresight is None:
        left_h = np.maximum(FINISH_SCALE_H * np.expm1(estimate.finish) - (hours - estimate.hours), 0)
        return result._replace(
            plato=estimate.measured_at(hours + _STEPS_H),
            final_plato=np.array(estimate.final_plato),
            finish=np.log1p(left_h / FINISH_SCALE_H),
        )
    [paths_plato], lstm_plato = estimate.plato_at(hours + _STEPS_H[-1:]), result.plato[-1]
    paths_weight = PATHS_PRECISION_SHARE * np.ptp(lstm_plato) ** 2
    shift_plato = (paths_plato[1] - lstm_plato[1]) * paths_weight / (paths_weight + np.ptp(paths_plato) ** 2 + 1e-9)
    plato = widened(result.plato, estimate.widening.twelve_hours) + shift_plato * _STEPS_H[:, None] / _STEPS_H[-1]
    return result._replace(
        plato=plato,
        final_plato=np.sort(result.final_plato + estimate.final_plato - foresight.final_plato),
        finish=np.sort(result.finish + estimate.finish - foresight.finish),
    )
