"""Loads and saves a trained forecaster, and runs it for many tanks at once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.errors import InputError
from fermtwin.twin.forecast.layers import NumpyLayers
from fermtwin.twin.forecast.network import HIDDEN, LAYERS, SIZES, decode, encode
from fermtwin.twin.formats.model_file import Weights, checksum, read_model, write_model

KIND = "forecaster"
VERSION = 1
SHIPPED = Path(__file__).with_name("shipped.safetensors")
STATE_SHAPE = (2, LAYERS, HIDDEN)
TANKS_PER_CALL = 256
SLOTS_PER_TANK = 16  # longer requests go in smaller groups, since a whole batch takes far more memory than a step


class InferenceRequest(NamedTuple):
    """A request to advance one tank's state over some slots, and to forecast from the last."""

    state: Array
    features: Array
    style: int
    anchors: Array
    setpoint_c: float = np.nan  # in force
    change_c: Array | None = None  # each planned setpoint less that one

    def with_plan(self, plan_c: Array) -> Self:
        """Return the same request, with a setpoint planned for each half hour ahead."""
        return self._replace(change_c=np.nan_to_num(plan_c - self.setpoint_c))


class InferenceResult(NamedTuple):
    """The new state, and the fields of `network.Prediction` for one tank."""

    state: Array
    plato: Array
    ph: Array
    outlook: Array
    final_plato: Array
    finish: Array


class Model:
    """A trained forecaster, named by the checksum of its weights."""

    def __init__(self, weights: Weights, about: dict[str, Any] | None = None) -> None:
        self.weights = {name: weight.astype(np.float32) for name, weight in weights.items()}
        self.about = about or {}
        self.name = f"lstm-{checksum(self.weights)}"
        self._layers = NumpyLayers(SIZES, self.weights)

    def save(self, path: Path) -> None:
        write_model(path, KIND, VERSION, self.weights, self.about)

    def run(self, requests: Sequence[InferenceRequest]) -> list[InferenceResult]:
        """Return each request's result, in order. Requests of the same shape share a call to the network."""
        by_shape = defaultdict(list)
        for position, request in enumerate(requests):
            by_shape[len(request.features), request.change_c is None].append(position)
        results: dict[int, InferenceResult] = {}
        for (slots, _), positions in by_shape.items():
            size = max(TANKS_PER_CALL * SLOTS_PER_TANK // max(slots, SLOTS_PER_TANK), 1)
            for start in range(0, len(positions), size):
                together = positions[start : start + size]
                group = [requests[position] for position in together]
                results.update(zip(together, self._run_together(group), strict=True))
        return [results[position] for position in range(len(requests))]

    def _run_together(self, requests: Sequence[InferenceRequest]) -> list[InferenceResult]:
        def stacked(name: str) -> Array:
            return np.array([getattr(request, name) for request in requests])

        plan_c = None if requests[0].change_c is None else stacked("change_c")
        hidden, cell = stacked("state").transpose(1, 2, 0, 3)
        encoded, after = encode(self._layers, stacked("features"), stacked("style"), (hidden, cell))
        prediction = decode(self._layers, encoded[:, -1], stacked("anchors"), plan_c)
        parts = (np.array(after).transpose(2, 0, 1, 3), *prediction)
        return [InferenceResult(*tank) for tank in zip(*parts, strict=True)]


def load_model(path: Path) -> Model:
    weights, about = read_model(path, KIND, VERSION)
    try:
        return Model(weights, about)
    except ValueError:
        raise InputError(f"{path.name} is damaged: its weights do not fit the network") from None


@cache
def shipped_model() -> Model:
    return load_model(SHIPPED)
