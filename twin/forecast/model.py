"""Loads and saves a trained forecaster, and runs it for many tanks at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.errors import InputError
from fermtwin.twin.forecast.features import Context, is_read, make_inputs
from fermtwin.twin.forecast.layers import NumpyLayers
from fermtwin.twin.forecast.network import HIDDEN, LAYERS, SIZES, decode, encode
from fermtwin.twin.formats.model_file import Weights, checksum, read_model, write_model

KIND = "forecaster"
VERSION = 1
SHIPPED = Path(__file__).with_name("shipped.safetensors")
STATE_SHAPE = (2, LAYERS, HIDDEN)
TANKS_PER_CALL = 64  # More would not fit in the processor's cache.
SLOTS_PER_CALL = 4_096  # of all its tanks together, which bounds the memory that whole batches take


class ForecastRequest(NamedTuple):
    """A request to advance one tank's state to the end of its grid, and to forecast from there."""

    grid: Array
    context: Context
    state: Array | None = None  # after `start` rows of the grid
    start: int = 0


class Origin(NamedTuple):
    """All that the decoder needs of the slot that a forecast starts from."""

    encoded: Array
    anchors: Array
    setpoint_c: float  # in force


class PlanRequest(NamedTuple):
    """A request to make a forecast again, with a setpoint planned for each half hour ahead."""

    origin: Origin
    plan_c: Array


InferenceRequest = ForecastRequest | PlanRequest


class InferenceResult(NamedTuple):
    """The fields of `network.Prediction` for one tank, with the encoder's state if there is one to go on from."""

    state: Array | None
    origin: Origin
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
        """Return each request's result, in order. Requests of the same kind share calls to the network."""
        forecasts = [request for request in requests if isinstance(request, ForecastRequest)]
        plans = [request for request in requests if isinstance(request, PlanRequest)]
        states, origins = self._encode(forecasts)
        forecast_results = self._decode(origins, states)
        changes_c = [np.nan_to_num(plan.plan_c - plan.origin.setpoint_c) for plan in plans]
        plan_results = self._decode([plan.origin for plan in plans], [None] * len(plans), changes_c)
        return [next(plan_results if isinstance(request, PlanRequest) else forecast_results) for request in requests]

    def run_through(self, grid: Array, context: Context) -> dict[int, InferenceResult]:
        """Return the result at each row of a grid that the encoder reads, which is far quicker than one at a time."""
        rows = np.flatnonzero(is_read(grid))
        if not len(rows):
            return {}
        inputs = make_inputs(grid, context, rows)
        [encoded], _ = encode(self._layers, inputs.features[None], [context.style])
        origins = list(map(Origin, encoded, inputs.anchors, inputs.setpoint_c))
        return dict(zip(rows.tolist(), self._decode(origins, [None] * len(origins)), strict=True))

    def _encode(self, requests: Sequence[ForecastRequest]) -> tuple[list[Array | None], list[Origin]]:
        """Return each request's new state, and its last slot. Those with as many rows to read go together."""
        rows, is_last_read = [], []
        by_length = defaultdict(list)
        for position, request in enumerate(requests):
            is_wanted = is_read(request.grid)[request.start :]
            rows.append(np.append(request.start + is_wanted[:-1].nonzero()[0], len(request.grid) - 1))
            is_last_read.append(is_wanted[-1])
            by_length[len(rows[-1])].append(position)
        encoded: dict[int, tuple[Array, Origin]] = {}
        for length, positions in by_length.items():
            size = min(TANKS_PER_CALL, max(SLOTS_PER_CALL // length, 1))
            for start in range(0, len(positions), size):
                together = positions[start : start + size]
                results = self._encode_together([requests[at] for at in together], [rows[at] for at in together])
                encoded.update(zip(together, results, strict=True))
        # A state is kept only if its last row is one that the encoder always reads. Otherwise later forecasts would
        # depend on whether this one was made.
        states = [encoded[at][0] if is_last_read[at] else None for at in range(len(requests))]
        return states, [encoded[at][1] for at in range(len(requests))]

    def _encode_together(
        self, requests: Sequence[ForecastRequest], rows: Sequence[np.ndarray]
    ) -> Iterator[tuple[Array, Origin]]:
        """Yield the new state and the last slot of each request, from one call of the network."""
        inputs = [make_inputs(one.grid, one.context, its_rows) for one, its_rows in zip(requests, rows, strict=True)]
        features, styles = np.array([one.features for one in inputs]), [one.context.style for one in requests]
        before = np.array([np.zeros(STATE_SHAPE) if one.state is None else one.state for one in requests])
        encoded, after = encode(self._layers, features, styles, tuple(before.transpose(1, 2, 0, 3)))
        states = np.array(after).transpose(2, 0, 1, 3)
        for one, last, state in zip(inputs, encoded[:, -1].copy(), states, strict=True):
            yield state, Origin(last, one.anchors[-1], one.setpoint_c[-1])

    def _decode(
        self, origins: Sequence[Origin], states: Sequence[Array | None], changes_c: Sequence[Array] = ()
    ) -> Iterator[InferenceResult]:
        for start in range(0, len(origins), TANKS_PER_CALL):
            part = slice(start, start + TANKS_PER_CALL)
            encoded, anchors, _ = map(np.array, zip(*origins[part], strict=True))
            prediction = decode(self._layers, encoded, anchors, np.array(changes_c[part]) if changes_c else None)
            yield from map(InferenceResult, states[part], origins[part], *prediction)


def load_model(path: Path) -> Model:
    weights, about = read_model(path, KIND, VERSION)
    try:
        return Model(weights, about)
    except ValueError:
        raise InputError(f"{path.name} is damaged: its weights do not fit the network") from None


@cache
def shipped_model() -> Model:
    return load_model(SHIPPED)
