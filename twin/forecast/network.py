"""The neural network that forecasts a batch's gravity, pH and finish.

It is the encoder-decoder of "Neural Brewmeister: Modelling Beer Fermentation Dynamics Using LSTM Networks", made
streaming: the encoder's state carries a whole batch, and the decoder starts from it at any slot. The factors on the
heads' outputs bring them to their usual sizes. The shipped weights depend on them, so changing one means retraining.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, softplus

from fermtwin.twin.forecast.features import ANCHORS, EMBEDDED_FAMILIES, FEATURE_COUNT

STEPS = 24  # half hours ahead
OUTLOOK_DAYS = 21
QUANTILES = (0.05, 0.5, 0.95)

HIDDEN = 128
LAYERS = 2
STYLE_SIZE = 16
SUMMARY_SIZE = 192
DECODER_SIZE = 64
CONTEXT_SIZE = 16

# These bound what the network can learn of a tank's response to a plan.
MAX_COOLING_C_PER_STEP = 1.2
MAX_WARMING_C_PER_STEP = 0.8
MIN_SENSITIVITY_PER_C = 0.02
SENSITIVITY_RANGE_PER_C = 0.16
PLAN_UNCERTAINTY = 0.4  # the share of a plan's effect that is added to each side of the interval

State = tuple[Tensor, Tensor]


class Prediction(NamedTuple):
    """The network's outputs for `n` forecasts. A last axis of 3 holds the quantiles."""

    plato: Tensor  # (n, STEPS, 3)
    ph: Tensor  # (n, STEPS, 3)
    outlook: Tensor  # (n, OUTLOOK_DAYS, 3), gravity
    final_plato: Tensor  # (n, 3)
    finish: Tensor  # (n, 3), as log(1 + hours left / FINISH_SCALE_H), at the setpoint in force


def _head(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def _quantiles(median: Tensor, widths: Tensor) -> Tensor:
    """Return the three quantiles, from the median and the widths below and above it, so that they cannot cross."""
    return torch.stack([median - widths[..., 0], median, median + widths[..., 1]], dim=-1)


class Network(nn.Module):
    """An LSTM encoder over a batch's slots, an LSTM decoder over the next 12 hours, and heads for the batch's end.

    The names of its attributes are the keys of a model's file.
    """

    widening: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.style = nn.Embedding(1 + len(EMBEDDED_FAMILIES), STYLE_SIZE)
        nn.init.normal_(self.style.weight, std=0.3)
        self.encoder = nn.LSTM(FEATURE_COUNT + STYLE_SIZE, HIDDEN, LAYERS, batch_first=True)
        for layer in range(LAYERS):  # The forget and input gates start with memories of hours to days.
            bias = getattr(self.encoder, f"bias_hh_l{layer}").data
            bias[HIDDEN : 2 * HIDDEN] = torch.linspace(0, 4, HIDDEN)
            bias[:HIDDEN] = -torch.linspace(0, 2, HIDDEN)
        self.summary = nn.Sequential(_head(HIDDEN + FEATURE_COUNT + STYLE_SIZE, 256, SUMMARY_SIZE), nn.ReLU())
        self.bridge = nn.Linear(SUMMARY_SIZE, 2 * DECODER_SIZE + CONTEXT_SIZE)
        self.decoder = nn.LSTM(CONTEXT_SIZE + 1, DECODER_SIZE, batch_first=True)
        self.plato_head = _head(DECODER_SIZE, 32, 3)
        self.ph_head = _head(DECODER_SIZE, 32, 3)
        self.start_head = nn.Linear(SUMMARY_SIZE, 2 * (ANCHORS + 1))
        self.warmth_head = nn.Linear(SUMMARY_SIZE, 3)
        self.end_head = _head(SUMMARY_SIZE, 128, 6 + 3 * OUTLOOK_DAYS)
        # Calibration sets these factors on the intervals of gravity, pH and the outlook at each step.
        self.register_buffer("widening", torch.ones(3, STEPS, 1))

    def encode(self, features: Tensor, style: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Read features of shape (n, slots, FEATURES). Return what `decode` needs at each slot, and the last state."""
        inputs = torch.cat([features, self.style(style)[:, None].expand(-1, features.shape[1], -1)], dim=-1)
        outputs, state = self.encoder(inputs, state)
        return torch.cat([outputs.to(inputs.dtype), inputs], dim=-1), state

    def decode(self, encoded: Tensor, anchors: Tensor, plan_c: Tensor | None = None) -> Prediction:
        """Forecast from one encoded slot of each of `n` batches.

        `plan_c` is (n, STEPS): each step's planned setpoint, less the one in force.
        """
        count, dtype = len(encoded), encoded.dtype
        summary = self.summary(encoded)
        hidden, cell, context = self.bridge(summary).to(dtype).split([DECODER_SIZE, DECODER_SIZE, CONTEXT_SIZE], dim=-1)
        ahead = torch.linspace(0, 2, STEPS, dtype=dtype)[None, :, None].expand(count, -1, -1)
        steps = torch.cat([context[:, None].expand(-1, STEPS, -1), ahead], dim=-1)
        decoded, _ = self.decoder(steps, (hidden.tanh()[None].contiguous(), cell[None].contiguous()))
        plato = self.plato_head(decoded).to(dtype)
        ph = self.ph_head(decoded).to(dtype)
        level_plato, level_ph = self._levels(summary, anchors, dtype)
        final, finish, outlook = self._ending(summary, level_plato.detach(), dtype)

        falls = 0.1 * plato[..., 0]
        median = level_plato - falls.cumsum(dim=1)
        widths = self.widening[0] * 0.15 * softplus(2 * plato[..., 1:] + ahead)
        if plan_c is not None:
            pace = self._log_pace(summary, plan_c).exp()
            planned = level_plato - (falls + relu(falls) * (pace - 1)).cumsum(dim=1)
            # Warmth cannot take gravity below the lowest likely final gravity.
            planned = torch.maximum(planned, torch.minimum(median, final[:, :1].detach()))
            widths = widths + PLAN_UNCERTAINTY * (planned - median).abs().detach()[..., None]
            median = planned
        ph_widths = self.widening[1] * 0.04 * softplus(2 * ph[..., 1:] + ahead)
        ph_quantiles = _quantiles(level_ph - 0.01 * ph[..., 0].cumsum(dim=1), ph_widths)
        return Prediction(_quantiles(median, widths), ph_quantiles, outlook, final, finish)

    def _levels(self, summary: Tensor, anchors: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return the gravity and the pH that forecasts start from: a mix of the anchors, and a small correction."""
        start = self.start_head(summary).to(dtype).view(len(summary), 2, ANCHORS + 1)
        level = (start[..., 1:].softmax(dim=-1) * anchors).sum(dim=-1)
        return level[:, :1] + 0.1 * start[:, 0, :1], level[:, 1:] + 0.02 * start[:, 1, :1]

    def _ending(self, summary: Tensor, level_plato: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """Return the final gravity, the finish, and the daily outlook, whose median can only fall."""
        end = self.end_head(summary).to(dtype)
        final = _quantiles(level_plato[:, 0] - 4 * end[:, 0], softplus(2 * end[:, 1:3]))
        finish = _quantiles(end[:, 3], 0.5 * softplus(end[:, 4:6]))
        days = end[:, 6:].view(len(summary), OUTLOOK_DAYS, 3)
        day_widths = self.widening[2, :OUTLOOK_DAYS] * softplus(2 * days[..., 1:])
        outlook = _quantiles(level_plato - softplus(2 * days[..., 0] - 2).cumsum(dim=1), day_widths)
        return final, finish, outlook

    def _log_pace(self, summary: Tensor, plan_c: Tensor) -> Tensor:
        """Return the log of how much faster each step ferments under the plan.

        The network says how fast this tank follows a setpoint, and how sensitive its yeast is. Neither can be
        negative, so a warmer plan never forecasts a slower fall.
        """
        sensitivity, cooling, warming = self.warmth_head(summary).to(plan_c.dtype).sigmoid().unbind(dim=-1)
        reached_c = [torch.zeros_like(sensitivity)]
        for step_c in plan_c.unbind(dim=1):
            wanted_c = step_c - reached_c[-1]
            move_c = torch.clamp(wanted_c, -MAX_COOLING_C_PER_STEP * cooling, MAX_WARMING_C_PER_STEP * warming)
            reached_c.append(reached_c[-1] + move_c)
        sensitivity_per_c = MIN_SENSITIVITY_PER_C + SENSITIVITY_RANGE_PER_C * sensitivity[:, None]
        return sensitivity_per_c * torch.stack(reached_c[1:], dim=1)
