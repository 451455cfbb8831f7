"""Searches for V-LSTM's best size as the paper does: the cells on one layer first, then the layers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fermtwin.twin.errors import FermtwinError
from fermtwin.twin.wine.training import Windows, scaled_rmse, train_vlstm
from fermtwin.twin.wine.vlstm import VLstm

try:
    import optuna
except ModuleNotFoundError as error:
    raise FermtwinError(f"tuning needs an extra ({error.name} is missing): pip install 'fermtwin[tune]'") from None

CELLS = (16, 32, 64, 128)
LAYER_CHOICES = (1, 2, 3, 4)
SEARCH_EPOCHS = 3  # enough to rank the sizes
FINAL_EPOCHS = 12
TIE_SHARE = 0.01  # a smaller network wins unless a larger one is better by this share


class Trial(NamedTuple):
    """A size that was tried, and its error on the validation windows."""

    cells: int
    layers: int
    rmse: float


def tune_vlstm(
    training: Windows,
    validation: Windows,
    cells: Sequence[int],
    layers: Sequence[int],
    seed: int,
    progress: Callable[[float], None],
) -> tuple[VLstm, list[Trial]]:
    """Return a network trained at the best size, and the trials. A dimension with one candidate is not searched."""
    size = {"cells": cells[0], "layers": layers[0]}
    trials: list[Trial] = []
    searched = {name: values for name, values in (("cells", cells), ("layers", layers)) if len(values) > 1}
    epochs = SEARCH_EPOCHS * sum(map(len, searched.values())) + FINAL_EPOCHS

    def train(epoch_count: int, cells: int, layers: int) -> VLstm:
        return train_vlstm(training, cells, layers, epoch_count, seed, lambda: progress(1 / epochs))

    def search(name: str) -> int:
        def objective(trial: optuna.Trial) -> float:
            tried = size | {name: trial.suggest_categorical(name, searched[name])}
            network = train(SEARCH_EPOCHS, **tried)
            trials.append(Trial(**tried, rmse=scaled_rmse(network.forecast, validation, network.span)))
            return trials[-1].rmse

        study = optuna.create_study(sampler=optuna.samplers.GridSampler({name: searched[name]}, seed=seed))
        study.optimize(objective)
        return min(
            trial.params[name] for trial in study.trials if trial.values[0] <= (1 + TIE_SHARE) * study.best_value
        )

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for name in searched:
        size[name] = search(name)
    return train(FINAL_EPOCHS, **size), sorted(set(trials), key=lambda trial: (trial.layers, trial.cells))
