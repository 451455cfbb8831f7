"""The neural network that forecasts a batch's gravity, pH and finish.

It is the encoder-decoder of "Neural Brewmeister: Modelling Beer Fermentation Dynamics Using LSTM Networks", made
streaming: the encoder's state carries a whole batch, and the decoder starts from it at any slot. The factors on the
heads' outputs bring them to their usual sizes. The shipped weights depend on them, so changing one means retraining.
"""

from typing import NamedTuple

import numpy as np

from fermtwin.twin.forecast.features import ANCHORS, EMBEDDED_FAMILIES, FEATURE_COUNT
from fermtwin.twin.forecast.layers import Constant, Embedding, Layers, Linear, Lstm, Sizes, State, Values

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

# An LSTM encoder over a batch's slots, an LSTM decoder over the next 12 hours, and heads for the batch's end.
SIZES: Sizes = {
    "style": Embedding(1 + len(EMBEDDED_FAMILIES), STYLE_SIZE),
    "encoder": Lstm(FEATURE_COUNT + STYLE_SIZE, HIDDEN, LAYERS),
    "summary.0.0": Linear(HIDDEN + FEATURE_COUNT + STYLE_SIZE, 256),
    "summary.0.2": Linear(256, SUMMARY_SIZE),
    "bridge": Linear(SUMMARY_SIZE, 2 * DECODER_SIZE + CONTEXT_SIZE),
    "decoder": Lstm(CONTEXT_SIZE + 1, DECODER_SIZE),
    "plato_head.0": Linear(DECODER_SIZE, 32),
    "plato_head.2": Linear(32, 3),
    "ph_head.0": Linear(DECODER_SIZE, 32),
    "ph_head.2": Linear(32, 3),
    "start_head": Linear(SUMMARY_SIZE, 2 * (ANCHORS + 1)),
    "warmth_head": Linear(SUMMARY_SIZE, 3),
    "end_head.0": Linear(SUMMARY_SIZE, 128),
    "end_head.2": Linear(128, 6 + 3 * OUTLOOK_DAYS),
    # Calibration sets these factors on the intervals of gravity, pH and the outlook at each step.
    "widening": Constant((3, STEPS, 1)),
}
_AHEAD = np.linspace(0, 2, STEPS)[:, None]  # This tells the decoder which step it is at.


class Prediction(NamedTuple):
    """The network's outputs for `n` forecasts. A last axis of 3 holds the quantiles."""

    plato: Values  # (n, STEPS, 3)
    ph: Values  # (n, STEPS, 3)
    outlook: Values  # (n, OUTLOOK_DAYS, 3), gravity
    final_plato: Values  # (n, 3)
    finish: Values  # (n, 3), as log(1 + hours left / FINISH_SCALE_H), at the setpoint in force


def encode(layers: Layers, features: Values, style: Values, state: State | None = None) -> tuple[Values, State]:
    """Read features of shape (n, slots, FEATURES). Return what `decode` needs at each slot, and the last state."""
    inputs = _beside(layers, features, layers.weight("style.weight")[style][:, None])
    outputs, state = layers.run_lstm("encoder", inputs, state)
    return layers.xp.concatenate([outputs, inputs], axis=-1), state


def decode(layers: Layers, encoded: Values, anchors: Values, plan_c: Values | None = None) -> Prediction:
    """Forecast from one encoded slot of each of `n` batches.

    `plan_c` is (n, STEPS): each step's planned setpoint, less the one in force.
    """
    xp, widening = layers.xp, layers.weight("widening")
    summary = _relu(_head(layers, "summary.0", encoded))
    bridged = layers.run_linear("bridge", summary)
    hidden, cell = xp.tanh(bridged[None, :, :DECODER_SIZE]), bridged[None, :, DECODER_SIZE:-CONTEXT_SIZE]
    ahead = xp.asarray(_AHEAD, dtype=encoded.dtype)
    context = xp.broadcast_to(bridged[:, None, -CONTEXT_SIZE:], (len(encoded), STEPS, CONTEXT_SIZE))
    decoded, _ = layers.run_lstm("decoder", _beside(layers, context, ahead), (hidden, cell))
    plato, ph = _head(layers, "plato_head", decoded), _head(layers, "ph_head", decoded)
    level_plato, level_ph = _levels(layers, summary, anchors)
    final, finish, outlook = _ending(layers, summary, layers.detached(level_plato))

    falls = 0.1 * plato[..., 0]
    median = level_plato - falls.cumsum(1)
    widths = widening[0] * 0.15 * layers.softplus(2 * plato[..., 1:] + ahead)
    if plan_c is not None:
        pace = xp.exp(_log_pace(layers, summary, plan_c))
        planned = level_plato - (falls + _relu(falls) * (pace - 1)).cumsum(1)
        # Warmth cannot take gravity below the lowest likely final gravity.
        planned = xp.maximum(planned, xp.minimum(median, layers.detached(final[:, :1])))
        widths = widths + PLAN_UNCERTAINTY * layers.detached(abs(planned - median))[..., None]
        median = planned
    ph_widths = widening[1] * 0.04 * layers.softplus(2 * ph[..., 1:] + ahead)
    ph_quantiles = _quantiles(layers, level_ph - 0.01 * ph[..., 0].cumsum(1), ph_widths)
    return Prediction(_quantiles(layers, median, widths), ph_quantiles, outlook, final, finish)


def _levels(layers: Layers, summary: Values, anchors: Values) -> tuple[Values, Values]:
    """Return the gravity and the pH that forecasts start from: a mix of the anchors, and a small correction."""
    start = layers.run_linear("start_head", summary).reshape(len(summary), 2, ANCHORS + 1)
    shares = layers.xp.exp(start[..., 1:] - layers.xp.amax(start[..., 1:], -1)[..., None])  # a softmax
    level = (shares * anchors).sum(-1) / shares.sum(-1)
    return level[:, :1] + 0.1 * start[:, 0, :1], level[:, 1:] + 0.02 * start[:, 1, :1]


def _ending(layers: Layers, summary: Values, level_plato: Values) -> tuple[Values, Values, Values]:
    """Return the final gravity, the finish, and the daily outlook, whose median can only fall."""
    end, softplus = _head(layers, "end_head", summary), layers.softplus
    final = _quantiles(layers, level_plato[:, 0] - 4 * end[:, 0], softplus(2 * end[:, 1:3]))
    finish = _quantiles(layers, end[:, 3], 0.5 * softplus(end[:, 4:6]))
    days = end[:, 6:].reshape(len(summary), OUTLOOK_DAYS, 3)
    day_widths = layers.weight("widening")[2, :OUTLOOK_DAYS] * softplus(2 * days[..., 1:])
    outlook = _quantiles(layers, level_plato - softplus(2 * days[..., 0] - 2).cumsum(1), day_widths)
    return final, finish, outlook


def _log_pace(layers: Layers, summary: Values, plan_c: Values) -> Values:
    """Return the log of how much faster each step ferments under the plan.

    The network says how fast this tank follows a setpoint, and how sensitive its yeast is. Neither can be
    negative, so a warmer plan never forecasts a slower fall.
    """
    xp = layers.xp
    sensitivity, cooling, warming = (
        0.5 + 0.5 * xp.tanh(0.5 * layers.run_linear("warmth_head", summary))
    ).T  # a sigmoid
    most_fall_c, most_rise_c = -MAX_COOLING_C_PER_STEP * cooling, MAX_WARMING_C_PER_STEP * warming
    reached_c = [xp.zeros_like(sensitivity)]
    for step_c in plan_c.T:
        reached_c.append(reached_c[-1] + xp.minimum(xp.maximum(step_c - reached_c[-1], most_fall_c), most_rise_c))
    sensitivity_per_c = MIN_SENSITIVITY_PER_C + SENSITIVITY_RANGE_PER_C * sensitivity[:, None]
    return sensitivity_per_c * xp.stack(reached_c[1:], axis=1)


def _head(layers: Layers, name: str, inputs: Values) -> Values:
    """Apply two dense layers, with a rectifier between them."""
    return layers.run_linear(f"{name}.2", _relu(layers.run_linear(f"{name}.0", inputs)))


def _relu(values: Values) -> Values:
    return values * (values > 0)


def _beside(layers: Layers, steps: Values, shared: Values) -> Values:
    """Return inputs of shape (n, steps, features) with more features, which all the steps or all the `n` share."""
    repeated = layers.xp.broadcast_to(shared, (*steps.shape[:2], shared.shape[-1]))
    return layers.xp.concatenate([steps, repeated], axis=-1)


def _quantiles(layers: Layers, median: Values, widths: Values) -> Values:
    """Return the three quantiles, from the median and the widths below and above it, so that they cannot cross."""
    median = median[..., None]
    return layers.xp.concatenate([median - widths[..., :1], median, median + widths[..., 1:]], axis=-1)
