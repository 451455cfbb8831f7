"""The layers that the networks are made of, and their NumPy form, in which a trained network runs.

Each network is written once, as a function of `Layers`. Training gives it `TorchLayers`, which has gradients. Running
gives it `NumpyLayers`, since torch takes seconds and hundreds of megabytes to load, and is slower at one small step.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.formats.model_file import Weights

Values = Any  # a NumPy array or a torch tensor, whichever the layers work on
State = tuple[Values, Values]  # an LSTM's hidden and cell state, each of shape (layers, n, cells)


class Linear(NamedTuple):
    """The size of a dense layer."""

    inputs: int
    outputs: int


class Lstm(NamedTuple):
    """The size of a stack of LSTM layers."""

    inputs: int
    cells: int
    layers: int = 1


class Embedding(NamedTuple):
    """The size of a table that has a learnt row for each category."""

    rows: int
    columns: int


class Constant(NamedTuple):
    """The shape of values that are stored with the weights, and are set by other means than gradients."""

    shape: tuple[int, ...]


Sizes = Mapping[str, Linear | Lstm | Embedding | Constant]  # by the layers' names in a model's file


class Layers(Protocol):
    """One network's weights, and the operations that NumPy and torch spell differently."""

    xp: Any  # `numpy` or `torch`, for the functions that both have

    def weight(self, name: str) -> Values: ...

    def run_linear(self, name: str, inputs: Values) -> Values: ...

    def run_lstm(self, name: str, inputs: Values, state: State | None = None) -> tuple[Values, State]:
        """Read inputs of shape (n, steps, features). Return the last layer's outputs, and the state after them."""

    def softplus(self, values: Values) -> Values: ...

    def detached(self, values: Values) -> Values:
        """Return values through which no gradient flows."""


def weight_shapes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    """Return the name and the shape of each array that a network of these sizes stores, as torch names them."""
    shapes: dict[str, tuple[int, ...]] = {}
    for name, size in sizes.items():
        match size:
            case Linear(inputs, outputs):
                shapes |= {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}
            case Lstm(inputs, cells, layers):
                for layer in range(layers):
                    shapes[f"{name}.weight_ih_l{layer}"] = (4 * cells, cells if layer else inputs)
                    shapes[f"{name}.weight_hh_l{layer}"] = (4 * cells, cells)
                    shapes[f"{name}.bias_ih_l{layer}"] = shapes[f"{name}.bias_hh_l{layer}"] = (4 * cells,)
            case Embedding(rows, columns):
                shapes[f"{name}.weight"] = (rows, columns)
            case Constant(shape):
                shapes[name] = shape
    return shapes


class NumpyLayers:
    """A trained network's layers. They work in float64, so that a result does not depend on what shares its call."""

    xp: Any = np

    def __init__(self, sizes: Sizes, weights: Weights) -> None:
        """Raise `ValueError` if the weights are not those of a network of these sizes."""
        if {name: weight.shape for name, weight in weights.items()} != weight_shapes(sizes):
            raise ValueError("the weights do not fit the network")
        self._weights = {name: weight.astype(float) for name, weight in weights.items()}
        self._lstms = {
            name: [self._lstm_layer(name, layer) for layer in range(size.layers)]
            for name, size in sizes.items()
            if isinstance(size, Lstm)
        }

    def weight(self, name: str) -> Array:
        return self._weights[name]

    def run_linear(self, name: str, inputs: Array) -> Array:
        return _dense(inputs, self._weights[f"{name}.weight"].T, self._weights[f"{name}.bias"])

    def run_lstm(self, name: str, inputs: Array, state: State | None = None) -> tuple[Array, State]:
        layers = self._lstms[name]
        hiddens, cells = np.zeros((2, len(layers), len(inputs), layers[0].cells)) if state is None else np.array(state)
        steps = inputs.swapaxes(0, 1)
        for layer, hidden, cell in zip(layers, hiddens, cells, strict=True):
            steps = layer.run(steps, hidden, cell)
        return steps.swapaxes(0, 1), (hiddens, cells)

    def softplus(self, values: Array) -> Array:
        return np.logaddexp(0, values)

    def detached(self, values: Array) -> Array:
        return values

    def _lstm_layer(self, name: str, layer: int) -> "_LstmLayer":
        parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        return _LstmLayer(*(self._weights.pop(f"{name}.{part}_l{layer}") for part in parts))


class _LstmLayer:
    """One LSTM layer. Its gates are in torch's order: input, forget, candidate and output."""

    def __init__(self, from_inputs: Array, from_hidden: Array, input_bias: Array, hidden_bias: Array) -> None:
        self.cells = from_hidden.shape[1]
        # sigmoid(x) is 1 / (1 + exp(-x)), and tanh(x) is 2 / (1 + exp(-2x)) - 1. So one exponential serves all gates.
        scales = np.repeat([-1.0, -1.0, -2.0, -1.0], self.cells)
        self._from_inputs = np.ascontiguousarray(from_inputs.T * scales)
        self._from_hidden = np.ascontiguousarray(from_hidden.T * scales)
        self._bias = (input_bias + hidden_bias) * scales

    @np.errstate(over="ignore")  # An infinite exponential rightly closes its gate.
    def run(self, steps: Array, hidden: Array, cell: Array) -> Array:
        """Return the output for each row of `steps`, and advance `hidden` and `cell` in place."""
        outputs, previous = np.empty((len(steps), *hidden.shape)), hidden
        gates = np.empty((len(hidden), 4 * self.cells))
        inverse_input, inverse_forget, candidate, inverse_output = gates.reshape(len(hidden), 4, -1).swapaxes(0, 1)
        for from_inputs, output in zip(_dense(steps, self._from_inputs, self._bias), outputs, strict=True):
            np.dot(previous, self._from_hidden, out=gates)
            gates += from_inputs
            np.exp(gates, out=gates)
            gates += 1.0
            cell /= inverse_forget
            cell += (2.0 / candidate - 1.0) / inverse_input
            previous = np.divide(np.tanh(cell), inverse_output, out=output)
        hidden[:] = previous
        return outputs


def _dense(inputs: Array, weights: Array, bias: Array) -> Array:
    """Apply a dense layer to the last axis, as one matrix product however many axes come before it."""
    outputs = inputs.reshape(-1, inputs.shape[-1]) @ weights
    outputs += bias
    return outputs.reshape(*inputs.shape[:-1], -1)
