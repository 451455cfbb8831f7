"""The default search on public spectra, beside plain PLS and CNN-LSTM: python benchmarks/nir.py FOLDER

Only each set's calibration rows are given to the search. The files are those named below, with a `split` column.
"""

import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from chemotools.baseline import LinearCorrection
from chemotools.derivative import SavitzkyGolay
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from fermtwin.twin.nir import Spectra, calibrate, read_spectra
from fermtwin.twin.nir.folds import folds
from fermtwin.twin.nir.methods import Method, targets
from fermtwin.twin.nir.references import referenced

# The file, its target, and the lowest error of PLS, Bayesian ridge and interval PLS as others ran them.
SETS = {
    "Beer extract, °P": ("beer_norgaard", "original_extract", 0.161),
    "Mash ethanol, g/L": ("mash_liebmann", "ethanol", 1.20),
    "Mash glucose, g/L": ("mash_liebmann", "glucose", 5.88),
    "On-line glucose, g/L": ("fermentation_paired", "glucose", 19.2),
    "The same, cropped": ("fermentation_paired", "glucose", 5.15),
    "Ethanol fraction": ("mixtures_wulfert", "ethanol", 0.0119),
    "Corn oil, %": ("corn_transfer", "oil", 0.048),
    "Wine variety": ("wine_variety_qib", "label", 3 / 36),
}


def part(spectra, **wanted):
    rows = np.flatnonzero(np.all([np.array(spectra.column(name)) == value for name, value in wanted.items()], axis=0))

    def some(cells):
        return [cells[row] for row in rows]

    columns = {name: some(cells) for name, cells in spectra.columns.items()}
    return Spectra(spectra.axis, spectra.values[rows], some(spectra.samples), some(spectra.places), columns)


def cropped(spectra):
    """To the sugars' bands, as a derivative, as the set's own tutorial has it."""
    kept = (spectra.axis >= 950) & (spectra.axis <= 1550)
    steps = make_pipeline(LinearCorrection(), SavitzkyGolay(15, 2, 1))
    return replace(spectra, axis=spectra.axis[kept], values=steps.fit_transform(spectra.values[:, kept]))


def error(truth, predicted):
    return np.mean(truth != predicted) if truth.dtype.kind == "U" else np.sqrt(np.mean((truth - predicted) ** 2))


def plain_pls(rows, values):
    classes = np.unique(rows.y) if rows.y.dtype.kind == "U" else None
    Y, splits = targets(rows.y, classes), folds(rows.y, rows.groups)
    models = [PLSRegression(count, scale=False) for count in range(1, 16)]
    best = min(models, key=lambda model: np.mean((cross_val_predict(model, rows.values, Y, cv=splits) - Y) ** 2))
    scores = best.fit(rows.values, Y).predict(values)
    return scores[:, 0] if classes is None else classes[scores.argmax(axis=1)]


def measure(spectra, target):
    given, test = part(spectra, split="cal"), part(spectra, split="test")
    rows, truth, began = referenced(given, target).rows, referenced(test, target).rows.y, time.monotonic()
    study = calibrate(given, target)
    seconds, predictions, began = time.monotonic() - began, study.calibration.predict(test), time.monotonic()
    row = {
        "error": error(truth, np.array([one.value for one in predictions])),
        "pls": error(truth, plain_pls(rows, test.values)),
    }
    row |= {"seconds": seconds, "times pls": seconds / (time.monotonic() - began)}
    row["flagged"] = np.mean([bool(one.flag) for one in predictions])
    if truth.dtype.kind != "U" and (
        trusted := [pair for pair in zip(predictions, truth, strict=True) if not pair[0].flag]
    ):
        row["covered"] = np.mean([one.low <= value <= one.high for one, value in trusted])
    for model in ("pls", "svr"):
        fitted = study.search.fit(Method(study.search.chain_for_the_whole_spectrum(), "cnn-lstm", model))
        row[f"cnn-lstm {model}"] = error(truth, fitted.predict(test.values))
    return row | {"method": " ".join(study.chosen.method)}, study.calibration


def transfer(corn, calibration):
    def named(instrument):
        return replace(pairs := part(corn, split="transfer", instrument=instrument), samples=pairs.column("group"))

    test = part(corn, split="test", instrument="mp5")
    for label, one in {"as it is": calibration, "carried": calibration.carried(named("m5"), named("mp5"))}.items():
        predictions, truth = one.predict(test), referenced(test, "oil").rows.y
        flagged, values = sum(bool(one.flag) for one in predictions), np.array([one.value for one in predictions])
        print(
            f"Corn oil on a second instrument, {label}: {error(truth, values):.3f}, {flagged} of {len(truth)} flagged"
        )


def main(folder):
    table = {}
    for name, (file, target, baseline) in SETS.items():
        whole = read_spectra(folder / f"{file}.csv")
        spectra = part(whole, instrument="m5") if file == "corn_transfer" else whole
        row, calibration = measure(cropped(spectra) if "cropped" in name else spectra, target)
        table[name] = {"best baseline": baseline} | row
        if file == "corn_transfer":
            transfer(whole, calibration)
    frame = pd.DataFrame(table).T
    print(frame.infer_objects().round(4).to_string())
    print(f"Median error, against the best baseline's: {np.median(frame['error'] / frame['best baseline']):.2f}")
    print(f"Worst, against plain PLS: {max(frame['error'] / frame['pls']):.2f}")
    print(f"Most memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
