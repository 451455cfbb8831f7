"""`TorchLayers`, the form of a network's layers that can be trained."""

from typing import Any

import torch
from torch import Tensor, nn

from fermtwin.twin.forecast.layers import Constant, Embedding, Linear, Lstm, Sizes, State
from fermtwin.twin.formats.model_file import Weights


class TorchLayers(nn.Module):
    """Layers with random weights, and constants of 1. Their results are float32, even under automatic casting."""

    xp: Any = torch

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        for name, size in sizes.items():
            match size:
                case Linear(inputs, outputs):
                    self._add(name, nn.Linear(inputs, outputs))
                case Lstm(inputs, cells, layers):
                    self._add(name, nn.LSTM(inputs, cells, layers, batch_first=True))
                case Embedding(rows, columns):
                    self._add(name, nn.Embedding(rows, columns))
                case Constant(shape):
                    self.register_buffer(name, torch.ones(shape))

    def load(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})

    def weights(self) -> Weights:
        """Return a copy of the weights, as a model stores them."""
        return {name: weight.numpy().copy() for name, weight in self.state_dict().items()}

    def weight(self, name: str) -> Tensor:
        return self.state_dict(keep_vars=True)[name]

    def run_linear(self, name: str, inputs: Tensor) -> Tensor:
        return self.get_submodule(name)(inputs).float()

    def run_lstm(self, name: str, inputs: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        outputs, after = self.get_submodule(name)(inputs, state and tuple(part.contiguous() for part in state))
        return outputs.float(), after

    def softplus(self, values: Tensor) -> Tensor:
        return nn.functional.softplus(values)

    def detached(self, values: Tensor) -> Tensor:
        return values.detach()

    def _add(self, name: str, layer: nn.Module) -> None:
        """Add a layer under a dotted name, which torch takes for a path through modules."""
        parent: nn.Module = self
        *parents, last = name.split(".")
        for part in parents:
            if not hasattr(parent, part):
                parent.add_module(part, nn.Module())
            parent = parent.get_submodule(part)
        parent.add_module(last, layer)
