"""`PrecomputedModel`, a forecaster for replaying batches whose whole logs are already known."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fermtwin.twin.forecast.features import Context
from fermtwin.twin.forecast.model import ForecastRequest, InferenceRequest, InferenceResult, Model
from fermtwin.twin.formats.serialization import Vector
from fermtwin.twin.series.grid import CHANNELS


@dataclass
class WholeGrid:
    """A batch's cleaned grid as it ended, row after row, and its context."""

    context: Context
    values: Vector


class PrecomputedModel(Model):
    """Gives a model's own results, but works out those for all of a batch's slots in one pass.

    A result is used only for a request whose grid is, byte for byte, the start of a whole one. So nothing of a batch's
    future reaches a forecast, and a batch whose past was later revised is run slot by slot as usual.
    """

    def __init__(self, model: Model, grids: Sequence[WholeGrid]) -> None:
        super().__init__(model.weights, model.about)
        self._grids = defaultdict(list)
        for grid in grids:
            self._grids[grid.context].append((grid.values.tobytes(), grid.values.reshape(-1, len(CHANNELS))))
        self._results: dict[tuple[Context, bytes], dict[int, InferenceResult]] = {}

    def run(self, requests: Sequence[InferenceRequest]) -> list[InferenceResult]:
        found = [self._find(request) if isinstance(request, ForecastRequest) else None for request in requests]
        missing = [request for request, result in zip(requests, found, strict=True) if result is None]
        computed = iter(super().run(missing) if missing else ())
        return [result or next(computed) for result in found]

    def _find(self, request: ForecastRequest) -> InferenceResult | None:
        start = request.grid.tobytes()
        for whole, grid in self._grids[request.context]:
            if whole.startswith(start):
                key = request.context, whole
                if key not in self._results:
                    self._results[key] = self.run_through(grid, request.context)
                return self._results[key].get(len(request.grid) - 1)
        return None
