"""A calibration's report: its tables, for the terminal and the page, and the page, which needs no network."""

import html
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from sklearn.metrics import confusion_matrix

from fermtwin.twin.nir import Study
from fermtwin.twin.nir import search as plan
from fermtwin.twin.nir.methods import Method
from fermtwin.twin.nir.preprocessing import keeps_wavelengths

SHOWN_RIVALS, SHOWN_SPECTRA = 10, 40
_SHORT = {"Calibration": "C", "Cross-validation": "CV", "Test": "P"}
_COLOURS = {"Cross-validation": "#1769aa", "Test": "#d9660b"}
_TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


def summary(study: Study) -> Iterator[Table]:
    scores, predictions = study.scores(study.chosen.method), study.predictions(study.chosen.method)
    names, counts = list(scores["Calibration"]), (len(study.search.rows), len(study.search.rows), len(study.test))
    labels = [f"RMSE{_SHORT[stage]}" if "RMSE" in names else stage for stage in scores]
    rows = [
        [label, str(count), *map(_figure, found.values())]
        for label, count, found in zip(labels, counts, scores.values(), strict=False)
    ]
    yield Table(study.calibration.target, ["", "Spectra", *names], rows)
    if (classes := study.search.classes) is not None:
        for stage in list(predictions)[1:]:
            truth, predicted = (one[: len(study.search.rows)] if stage != "Test" else one for one in predictions[stage])
            labels = np.union1d(classes, truth).tolist()
            matrix = confusion_matrix(truth, predicted, labels=labels)
            rows = [[label, *map(str, row)] for label, row in zip(labels, matrix, strict=True)]
            yield Table(f"{stage}: confusion matrix", ["True, called:", *labels], rows)


def notes(study: Study) -> Iterator[str]:
    calibration, method = study.calibration, study.chosen.method
    settings = "".join(f", {name.rpartition('__')[2]} {value:g}" for name, value in calibration.fitted.settings.items())
    yield (
        f"Chosen from {len(study.search.trials)} methods: preprocessing {method.preprocessing}, "
        f"features {method.features}, model {method.model}{settings}."
    )
    if calibration.fitted.classes is None:
        low, high = calibration.rows.y.min(), calibration.rows.y.max()
        yield f"It is calibrated from {low:.4g} to {high:.4g}, and its 90 % interval is ±{calibration.half_width:.3g}."
        rpd = study.scores(method)["Cross-validation"]["RPD"]
        yield from ["With an RPD under 2, it is too weak to measure by."] * bool(rpd < 2)
    else:
        truth, called = study.predictions(method)["Cross-validation"]
        for label in calibration.fitted.classes:
            yield from [f"It misses most of the class {label}."] * bool(np.mean(called[truth == label] == label) < 0.5)
    if not len(study.test):
        yield "There are no test rows, and cross-validation is a little kind to the method that it picked."
    elif study.held_out_by_us:
        yield "The test rows were held out of the search. The saved calibration is fitted to them too."
        yield from ["They lie in mid-range, which lowers their R² and RPD: go by RMSEP."] * (
            calibration.fitted.classes is None
        )
    if not study.grouped:
        yield "There is no group column. If several samples come from one batch, add one: these scores flatter it."
    if study.dropped:
        yield f"Left out, as quite unlike the other spectra: {', '.join(study.dropped)}."
    if study.suspect:
        yield f"Kept, but check their references: {', '.join(study.suspect[:10])}."


def comparisons(study: Study, thorough: bool) -> Iterator[Table]:
    trials, whole = study.search.trials, study.search.chain_for_the_whole_spectrum()
    yield _compared(study, "The closest rivals", sorted(trials, key=lambda one: trials[one].loss)[:SHOWN_RIVALS])
    if thorough:
        yield _compared(study, "Preprocessing, as in the beer paper", product(plan.CHAINS, ["all"], ["pls"]))
        beer = ((whole, features, model) for model in plan.BEER_PAPER_MODELS for features in plan.BEER_PAPER_FEATURES)
        yield _compared(study, "Features and models, as in the beer paper", beer)
        mash = product(plan.MASH_PAPER_CHAINS, ["all"], plan.MASH_PAPER_MODELS)
        yield _compared(study, "Preprocessing and models, as in the mash paper", mash)


def report_page(study: Study, thorough: bool) -> str:
    figures = [*_against_reference(study), _wavelengths(study)]
    parts = {"notes": list(notes(study)), "summary": list(summary(study)), "more": list(comparisons(study, thorough))}
    return _TEMPLATES.get_template("report.html").render(
        target=study.calibration.target, figures=figures, plotly=get_plotlyjs(), **parts
    )


def _compared(study: Study, title: str, methods: Iterable[tuple[str, str, str]]) -> Table:
    shown = ("RMSE", "R²", "RPD") if study.search.classes is None else ("Accuracy", "Macro F1")
    rows, stages = [], ["Calibration", "Cross-validation", "Test"][: 2 + bool(len(study.test))]
    cells = [(name, stage) for name in shown for stage in stages[name != shown[0] :]]
    for method in (Method(*one) for one in methods if one in study.search.trials):
        scores = study.scores(method)
        rows.append([*method, *(_figure(scores[stage][name]) for name, stage in cells)])
    headers = [f"{name}{'' if name == 'RMSE' else ' '}{_SHORT[stage]}" for name, stage in cells]
    return Table(title, ["Preprocessing", "Features", "Model", *headers], rows)


def _figure(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.3g}" if abs(value) < 1000 else f"{value:.6g}"


def _layout(title: str, x: str, y: str, **more: Any) -> dict[str, Any]:
    axes = {
        name: {"title": {"text": html.escape(text)}, "zeroline": False} for name, text in (("xaxis", x), ("yaxis", y))
    }
    return {"title": {"text": title}, "margin": {"t": 50, "r": 10}, "legend": {"x": 0.02, "y": 0.98}, **axes, **more}


def _against_reference(study: Study) -> Iterator[dict[str, Any]]:
    if study.search.classes is None:
        pairs = study.predictions(study.chosen.method)
        span = [float(study.calibration.rows.y.min()), float(study.calibration.rows.y.max())]
        traces: list[dict[str, Any]] = [
            {"x": span, "y": span, "mode": "lines", "line": {"color": "#aab3b9"}, "showlegend": False}
        ]
        for stage in [stage for stage in _COLOURS if stage in pairs]:
            x, y = (one[: len(study.search.rows) if stage != "Test" else None].tolist() for one in pairs[stage])
            traces.append({"name": stage, "x": x, "y": y, "mode": "markers", "marker": {"color": _COLOURS[stage]}})
        yield {"data": traces, "layout": _layout("Predicted against reference", study.calibration.target, "Predicted")}


def _wavelengths(study: Study) -> dict[str, Any]:
    axis, fitted, values = study.calibration.axis, study.calibration.fitted, study.calibration.rows.values
    look = {"mode": "lines", "line": {"color": "#22272b55", "width": 1}, "showlegend": False, "hoverinfo": "x"}
    traces = [{"x": axis.tolist(), "y": row.tolist(), **look} for row in values[:: len(values) // SHOWN_SPECTRA + 1]]
    picks = isinstance(fitted.features, np.ndarray) and keeps_wavelengths(fitted.method.preprocessing)
    chosen = np.sort(fitted.features) if picks else np.arange(len(axis))
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below", "fillcolor": "#1c8a4a44"}
    runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
    shapes = [
        band | {"x0": axis[run[0]], "x1": axis[run[-1]], "line": {"color": "#1c8a4a88", "width": 1}} for run in runs
    ]
    title = f"The wavelengths that it uses: {len(chosen)} of {len(axis)}"
    return {"data": traces, "layout": _layout(title, "Wavelength or wavenumber", "As measured", shapes=shapes)}
