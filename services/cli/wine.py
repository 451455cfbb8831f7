"""The `tune` command, which fits the wine models to simulated wines or to a winery's own logs."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from fermtwin.services.cli import console
from fermtwin.services.cli.options import ModelOut, OwnLogs, Seed, read_logs, with_log_options

if TYPE_CHECKING:
    from fermtwin.twin.logs import LogOptions
    from fermtwin.twin.wine.fitting import Fitted
    from fermtwin.twin.wine.model import WineModel

SIMULATED_WINES = 1_200
# A new network is called better only if its error is under this share of the shipped one's.
CLEARLY_BETTER_RATIO = 0.98


@with_log_options
def tune(
    options: "LogOptions",
    out: ModelOut,
    files: OwnLogs = None,
    cells: Annotated[list[int] | None, typer.Option(min=4, max=512, help="A size to try. Repeat it.")] = None,
    layers: Annotated[list[int] | None, typer.Option(min=1, max=10, help="A depth to try. Repeat it.")] = None,
    seed: Seed = 0,
) -> None:
    """Fit the wine models to your logs, or to simulated wines. Searches the cells of V-LSTM, then its layers."""
    out.parent.mkdir(parents=True, exist_ok=True)
    logs = read_logs(files or [], options)
    from fermtwin.simulators.records import training_wines
    from fermtwin.twin.wine.channels import Wine
    from fermtwin.twin.wine.fitting import fit_wine
    from fermtwin.twin.wine.model import WineModel, shipped_wine_model
    from fermtwin.twin.wine.tuning import CELLS, LAYER_CHOICES

    own = sorted(logs.batches, key=lambda log: log.started.time)
    wines = [Wine.of_series(log.arrays(), log.started.og_plato) for log in own]
    with console.progress_bar("Tuning", 1) as advance:
        wines = wines or list(training_wines(SIMULATED_WINES, seed))
        fitted = fit_wine(wines, sorted(set(cells or CELLS)), sorted(set(layers or LAYER_CHOICES)), seed, advance)
    network, trials = fitted.tuned or (shipped_wine_model().network, [])
    model = WineModel(
        fitted.estimator or shipped_wine_model().estimator,
        network,
        {"own_batches" if files else "simulated_batches": len(wines), "seed": seed},
    )
    model.save(out)
    if trials:
        table = Table("Cells", "Layers", "Scaled RMSE", title="The search")
        for trial in trials:
            table.add_row(str(trial.cells), str(trial.layers), f"{trial.rmse:.4f}")
        console.out.print(table)
    for line in _verdicts(fitted, shipped_wine_model()):
        console.out.print(line, soft_wrap=True)
    console.out.print(f"Wrote model {model.name} to {out}, for --wine-model.", soft_wrap=True)
    raise typer.Exit(1 if logs.unreadable else 0)


def _verdicts(fitted: "Fitted", shipped: "WineModel") -> Iterator[str]:
    """Yield sentences that compare each fitted model with the shipped one, on batches that were not fitted."""
    from fermtwin.twin.wine.fitting import alcohol_r2, vlstm_errors

    yield f"Tested on the {len(fitted.tested_on)} latest batches, which were not fitted."
    if fitted.estimator is None:
        yield "Alcohol estimator: too few ethanol values were taken with a gravity, so the shipped one is kept."
    elif math.isnan(new := alcohol_r2(fitted.estimator, fitted.tested_on)):
        yield "Alcohol estimator: fitted but untested, since those batches have no ethanol values."
    else:
        old = alcohol_r2(shipped.estimator, fitted.tested_on)
        yield f"Alcohol estimator: R² {new:.3f}, {_compared(round(new, 3) > round(old, 3))} ({old:.3f})."
    if fitted.tuned is None:
        yield "V-LSTM: too few sensor readings, so the shipped one is kept."
    else:
        network = fitted.tuned[0]
        new, old, unchanged = vlstm_errors([network, shipped.network], fitted.tested_on)
        yield (
            f"V-LSTM, {network.cells} cells × {network.layer_count}: scaled RMSE {new:.4f}, "
            f'{_compared(new < CLEARLY_BETTER_RATIO * old)} ({old:.4f}). "No change" has {unchanged:.4f}.'
        )


def _compared(better: bool) -> str:
    return "better than the shipped one" if better else "no better than the shipped one"
